#pragma once

#include "core/dataset/executor.hpp"
#include "talweg/fit.hpp"

namespace talweg {

/// What one fit asks of its backend.
Workload workload_of(const Design& design, const FitOptions& options);

/// `fit`, on a given executor, whatever `options.backend` says.
Fit fit_on(Executor& executor, const Design& design, const FitOptions& options);

}  // namespace talweg
