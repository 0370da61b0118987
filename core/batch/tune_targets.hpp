#pragma once

#include "core/batch/folds.hpp"
#include "core/objective/problem.hpp"

namespace talweg {

/// `tune`, for a design with several targets. The caller verifies the problem's dataset.
Tuning tune_targets(Folds& folds, const Problem& whole, int degree, const TuneOptions& lists);

}  // namespace talweg
