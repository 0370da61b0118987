#pragma once

#include <functional>

#include "cpu/kernels/batch.hpp"
#include "cpu/machine.hpp"
#include "talweg/backend/batch.hpp"
#include "talweg/backend/small_fits.hpp"

// The CPU's answers for many fits at once, as ResidentRows describes them.
namespace talweg::cpu {

BatchSums evaluate_batch(const Machine& machine, const RowBlock& rows, const Batch& batch);

std::vector<BatchScore> score_batch(const Machine& machine, const RowBlock& rows,
                                    const Batch& batch, const Leverages& leverages);

std::vector<double> fit_groups(const Machine& machine, const RowBlock& rows, const SmallFits& fits);

/// What is done with a tile of a multinomial's rows, whose probabilities are yet to be pointed to.
using LabelVisitor = std::function<LabelTotals(Index first_row, LabelTile tile)>;

/// Visits each tile's margins. If it `multiplies`, the terms then multiply what is left in their
/// place.
LabelSums over_label_tiles(const Machine& machine, const RowBlock& rows, const Basis& basis,
                           std::span<const double> coefficients, bool multiplies,
                           const LabelVisitor& visit);

}  // namespace talweg::cpu
