#pragma once

#include "cpu/instruction_set.hpp"
#include "cpu/kernels/tile.hpp"
#include "talweg/backend/sums.hpp"

namespace talweg::cpu {

/// Rows of terms, each times √(w ℓ″), stored by columns: the input of the Gram kernel.
struct Panel {
  void* data = nullptr;
  Precision precision = Precision::float64;
  Index stride = 0;
};

/// How a pass reads the stored columns.
enum class Reading { by_columns, by_rows, by_streams, gathered, multiplied };

/// One thread's scratch space, and its sums since they were last taken.
struct SweepSpace {
  SweepSpace(const RowSource& source, bool with_moments);

  Reading reading;
  Index tile_rows;
  Buffer<double> by_row;  ///< Four numbers for each row of a tile.
  Buffer<double> by_column;
  Buffer<double> columns;  ///< Gathered from the caller's matrix.
  Buffer<double> terms;    ///< Multiplied out of those.

  RowTotals totals;
  /// For each term, kMaxLanes partial sums of w ℓ′ φ, then, `with_moments`, of w ℓ″ φ and of w ℓ″
  /// φ².
  Buffer<double> lane_sums;
  Buffer<double> pair_sums;  ///< Likewise for entries of a narrow source's Gram matrix.
};

struct SweepKernels {
  /// Adds rows [begin, end) to the sums in `space`. Null `coefficients` mean zero. If given,
  /// `panel` receives the rows, and `residuals`, from its element `begin` on, RowSource::reported.
  void (*sweep)(const RowSource& source, LossFunction loss, const double* coefficients, Index begin,
                Index end, SweepSpace& space, const Panel* panel, double* residuals);
  /// Adds `count` lane sums to `totals`, and zeroes them.
  void (*take_sums)(double* lane_sums, Index count, double* totals);
};

const SweepKernels& sweep_kernels(InstructionSet set);

}  // namespace talweg::cpu
