#pragma once

#include <span>

#include "talweg/backend/double_double.hpp"
#include "talweg/backend/run.hpp"

// Arithmetic on the host's own vectors and matrices, with the processor's best instructions.
namespace talweg {

/// Up to this many terms, the CPU sums a float64 Gram matrix in registers, and a float32 one is no
/// faster.
inline constexpr Index kNarrowGramTerms = 12;

DoubleDouble dot(const DoubleDouble* a, const DoubleDouble* b, Index count);

inline DoubleDouble dot(const ExtendedVector& a, const ExtendedVector& b) {
  return dot(a.data(), b.data(), std::ssize(a));
}

double dot(const double* a, const double* b, Index count);

/// y += factor × x
void add_scaled(DoubleDouble* y, DoubleDouble factor, const DoubleDouble* x, Index count);
void add_scaled(double* y, double factor, const double* x, Index count);

inline void add_scaled(ExtendedVector& y, double factor, const ExtendedVector& x) {
  add_scaled(y.data(), to_extended(factor), x.data(), std::ssize(y));
}

/// Overwrites the upper triangle of a column-major matrix with R, where matrix = RᵀR.
/// Returns false if it is not positive definite.
bool cholesky(std::span<double> matrix, Index size, int threads);

/// result += factor × left × right. The result and `left` are stored by columns, in float64.
void add_product(double* result, double factor, const MatrixView& left, const MatrixView& right,
                 int threads);

/// One step of a reduction to tridiagonal form, in one read of the lower triangle of a column-major
/// matrix: matrix −= u wᵀ + w uᵀ, and then product = matrix × vector.
void update_and_multiply(double* matrix, Index size, Index stride, const double* u, const double* w,
                         const double* vector, double* product);

/// The shared step rule, for a caller that has the loss and its gradient at the run's coefficients.
void step_once(Run& run, double loss, std::span<const double> gradient);

}  // namespace talweg
