#pragma once

#include "cpu/instruction_set.hpp"
#include "cpu/kernels/tile.hpp"
#include "talweg/backend/sums.hpp"

namespace talweg::cpu {

/// One thread's scratch space for double-double passes, and its sums since they were last taken.
struct ExtendedSpace {
  ExtendedSpace(const RowSource& source, SecondOrder order);

  Index tile_rows;
  Buffer<DoubleDouble> tile;  ///< The terms, then one more column.
  Buffer<double> scratch;     ///< The stored columns, row weights, target and offsets.

  RowTotals totals;
  Buffer<DoubleDouble> sums;  ///< The gradient, the moments, or the Gram matrix's upper triangle.
};

struct ExtendedKernels {
  /// As SweepKernels::sweep, for squared loss.
  void (*sweep)(const RowSource& source, const DoubleDouble* coefficients, Index begin, Index end,
                ExtendedSpace& space, double* residuals);
  void (*curvature)(const RowSource& source, SecondOrder order, Index begin, Index end,
                    ExtendedSpace& space);
  DoubleDouble (*dot)(const DoubleDouble* a, const DoubleDouble* b, Index count);
  void (*add_scaled)(DoubleDouble* y, DoubleDouble factor, const DoubleDouble* x, Index count);
};

const ExtendedKernels& extended_kernels(InstructionSet set);

}  // namespace talweg::cpu
