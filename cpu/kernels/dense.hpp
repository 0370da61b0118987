#pragma once

#include "cpu/instruction_set.hpp"
#include "talweg/matrix_view.hpp"

namespace talweg::cpu {

/// The doubles that `add_product` needs to copy a block of its left matrix into.
inline constexpr Index kProductSpace = Index{128} * 256;

/// Dense linear algebra on one thread. talweg/backend/host_maths.hpp says what each does.
struct DenseKernels {
  void (*add_product)(double* result, Index result_stride, double factor, const MatrixView& left,
                      const MatrixView& right, double* space);
  void (*update_and_multiply)(double* matrix, Index size, Index stride, const double* u,
                              const double* w, const double* vector, double* product);
  double (*dot)(const double* a, const double* b, Index count);
};

const DenseKernels& dense_kernels(InstructionSet set);

}  // namespace talweg::cpu
