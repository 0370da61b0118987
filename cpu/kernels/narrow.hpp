#pragma once

#include "cpu/kernels/sweep.hpp"

namespace talweg::cpu {

/// As SweepKernels::sweep, for a source whose `narrow` is true. It also adds to `space.pair_sums`
/// the first `diagonals` diagonals of the Gram matrix: (j, j), (j − 1, j), … for each j in turn.
using NarrowKernel = void (*)(const RowSource& source, LossFunction loss,
                              const double* coefficients, Index begin, Index end, SweepSpace& space,
                              Index diagonals, double* residuals);

NarrowKernel narrow_kernel(InstructionSet set);

}  // namespace talweg::cpu
