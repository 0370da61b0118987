#pragma once

#include "core/dataset/dataset.hpp"

namespace talweg {

/// Refits `options.bootstrap` resamples, and takes a usable fit's standard errors and intervals
/// from them. The dataset has the design's rows, and the caller verifies it.
void add_bootstrap(Dataset& data, const Design& design, const FitOptions& options, Fit& fit);

}  // namespace talweg
