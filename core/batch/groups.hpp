#pragma once

#include "core/dataset/executor.hpp"

namespace talweg {

/// One fit for each group of a design's rows.
Fit fit_groups(Executor& executor, const Design& design, const FitOptions& options);

}  // namespace talweg
