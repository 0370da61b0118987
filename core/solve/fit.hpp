#pragma once

#include "core/solve/plan.hpp"

namespace talweg {

/// `fit`, on a given executor, whatever `options.backend` says. A test may force a plan.
Fit fit_on(Executor& executor, const Design& design, const FitOptions& options,
           const std::optional<Plan>& forced = {});

/// The same, for a dataset that already has the design's rows. The caller verifies it.
Fit fit_dataset(Dataset& data, const Design& design, const FitOptions& options,
                const std::optional<Plan>& forced = {});

}  // namespace talweg
