#pragma once

#include "cpu/machine.hpp"
#include "talweg/backend/batch.hpp"
#include "talweg/backend/small_fits.hpp"

// The CPU's answers for many fits at once, as ResidentRows describes them.
namespace talweg::cpu {

BatchSums evaluate_batch(const Machine& machine, const RowBlock& rows, const Batch& batch);

std::vector<BatchScore> score_batch(const Machine& machine, const RowBlock& rows,
                                    const Batch& batch, const Leverages& leverages);

std::vector<double> fit_groups(const Machine& machine, const RowBlock& rows, const SmallFits& fits);

}  // namespace talweg::cpu
