#pragma once

#include "cpu/instruction_set.hpp"
#include "cpu/kernels/tile.hpp"
#include "talweg/backend/batch.hpp"
#include "talweg/backend/multinomial.hpp"
#include "talweg/backend/small_fits.hpp"

namespace talweg::cpu {

/// The rows of a tile that a batch works on at once.
inline constexpr Index kBatchRows = 256;

/// What a tile's rows hold besides their terms. It is padded with rows of weight 0.
struct BatchTile {
  Index rows = 0;  ///< With the padding.
  double target[kBatchRows];
  double weights[kBatchRows];
  double offsets[kBatchRows];  ///< In the units of the basis's target.
  int folds[kBatchRows];
  std::uint32_t key_low[kBatchRows];  ///< Of each row, for resamples.
  std::uint32_t key_high[kBatchRows];
};

/// Whole vectors of a multinomial's rows. Its margins and probabilities have a column for each
/// label.
struct LabelTile {
  Index rows;
  Index labels;
  const double* target;
  const double* weights;
  double* margins;
  Index margin_stride;
  double* probabilities;
  Index probability_stride;
};

struct BatchKernels {
  /// Replaces one fit's margins by w ℓ′, and adds to its totals if the batch wants them.
  void (*slopes)(const Batch& batch, const BatchFit& fit, const BatchTile& tile,
                 const double* target, double* margins, RowTotals& totals);
  /// `unit_leverages`, which may be null, are not yet multiplied by the weights.
  BatchScore (*score)(const Batch& batch, const BatchFit& fit, const BatchTile& tile,
                      const double* target, const double* margins, const double* unit_leverages);
  /// Copies columns of at most kBatchRows rows to a tile, and pads them.
  void (*gather)(const MatrixView& matrix, Index first_column, Index count, double* tile);
  /// Writes the terms of a source that is `linear`, by columns, with zeros in rows of weight 0.
  void (*stage)(const RowSource& source, const BatchTile& tile, double* terms, Index stride);
  /// Overwrites each group's answer.
  void (*fit_groups)(const RowBlock& rows, const SmallFits& fits, double* answers);
  /// As `label_row` in softmax.inl.
  LabelTotals (*label_rows)(LabelAsk ask, const LabelTile& tile);
};

const BatchKernels& batch_kernels(InstructionSet set);

}  // namespace talweg::cpu
