#pragma once

#include "core/solve/plan.hpp"

namespace talweg {

/// `fit`, on a given executor, whatever `options.backend` says. A test may force a plan.
Fit fit_on(Executor& executor, const Design& design, const FitOptions& options,
           const std::optional<Plan>& forced = {});

/// The same, for a dataset that already has the design's rows. The caller verifies it.
Fit fit_dataset(Dataset& data, const Design& design, const FitOptions& options,
                const std::optional<Plan>& forced = {});

/// The same, with any resamples that the options ask for.
Fit fit_and_resample(Dataset& data, const Design& design, const FitOptions& options,
                     const std::optional<Plan>& forced = {});

/// Of a design with one target and no groups, whose rows are that share of the command's.
Fit fit_one(Executor& executor, const Design& design, const FitOptions& options, double share = 1,
            const std::optional<Plan>& forced = {});

/// Gives a fit, whose `rows` are set, its design's names and notices.
void label_fit(const Design& design, Fit& fit);

}  // namespace talweg
