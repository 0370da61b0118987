#pragma once

#include "core/batch/folds.hpp"
#include "core/objective/problem.hpp"

namespace talweg {

/// A candidate's metrics over all the folds' held-out rows. Squared loss's follow from its error.
/// Any other is fitted again in each fold, and `report` may stop that, which leaves none.
std::vector<Metric> held_out_metrics(const Folds& folds, const Problem& whole, Candidate candidate,
                                     const std::function<bool(Index)>& report);

}  // namespace talweg
