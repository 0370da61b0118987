#pragma once

#include "cpu/instruction_set.hpp"
#include "cpu/kernels/tile.hpp"
#include "talweg/backend/host.hpp"

namespace talweg::cpu {

/// Rows of terms, each times √(w ℓ″), stored by columns: the input of the Gram kernel.
struct Panel {
  void* data = nullptr;
  Precision precision = Precision::float64;
  Index stride = 0;
};

/// One thread's scratch space, and its sums since they were last taken.
struct SweepSpace {
  explicit SweepSpace(const RowSource& source);

  Index tile_rows;
  /// A wider linear design is gathered this many terms at a time.
  Index tile_terms;
  Buffer<double> tile;
  /// The stored columns of a design that is not linear, then the per-row vectors.
  Buffer<double> scratch;
  /// The first row of the tile if it is whole and can serve again, as it does in a small descent.
  Index held_row = kNone;

  RowTotals totals;
  /// For each term, kMaxLanes partial sums of w ℓ′ φ, then of w ℓ″ φ and of w ℓ″ φ².
  Buffer<double> lane_sums;
};

struct SweepKernels {
  /// Adds rows [begin, end) to the sums in `space`. Null `weights` mean zero. If given, `panel`
  /// receives the rows, and `residuals`, from its element `begin` on, margin − target.
  void (*sweep)(const RowSource& source, Loss loss, const double* weights, Index begin, Index end,
                SweepSpace& space, const Panel* panel, double* residuals);
  /// Adds `count` lane sums to `totals`, and zeroes them.
  void (*take_sums)(double* lane_sums, Index count, double* totals);
};

const SweepKernels& sweep_kernels(InstructionSet set);

}  // namespace talweg::cpu
