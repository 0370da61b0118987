#pragma once

#include "core/objective/problem.hpp"

namespace talweg {

/// One fit for each of a design's targets, with its own penalty if those are given. The dataset has
/// the design's rows, and the caller verifies it.
Fit fit_targets(Dataset& data, const Design& design, const FitOptions& options,
                std::span<const Penalty> penalties = {});

/// Least squares of many targets is a few matrix products.
bool targets_step_together(const Problem& problem);

/// A fit for each target, which is shifted by its mean if there is an intercept.
std::vector<BatchFit> centred_targets(const Problem& problem);

}  // namespace talweg
