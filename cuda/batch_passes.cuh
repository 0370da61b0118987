#pragma once

#include "cuda/row_store.cuh"
#include "talweg/backend/batch.hpp"
#include "talweg/backend/small_fits.hpp"

// The GPU's answers for many fits at once, as ResidentRows describes them.
namespace talweg::gpu {

BatchSums evaluate_batch(Card& card, const RowStore& rows, const Batch& batch);

std::vector<BatchScore> score_batch(Card& card, const RowStore& rows, const Batch& batch,
                                    const Leverages& leverages);

std::vector<double> fit_groups(Card& card, const RowStore& rows, const SmallFits& fits);

}  // namespace talweg::gpu
