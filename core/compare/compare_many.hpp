#pragma once

#include "core/batch/folds.hpp"
#include "core/compare/compare.hpp"

// Batches, on the CPU and on `other` if it is not null, against fits of their members one at a
// time.
namespace talweg {

/// For groups, several targets or resamples. Each member's own fit is checked as `compare` does.
Comparison compare_members(const std::shared_ptr<Backend>& other, const Design& design,
                           const FitOptions& options, const Fit* against);

/// The held-out errors of `tune`.
Comparison compare_folds(const std::shared_ptr<Backend>& other, Folds& folds, int degree,
                         const FitOptions& options, const TuneOptions& lists);

}  // namespace talweg
