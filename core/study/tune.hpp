#pragma once

#include "core/solve/executor.hpp"
#include "core/study/folds.hpp"

namespace talweg {

/// `tune`. With a null `executor`, it follows `options.backend`.
Tuning tune_on(Executor* executor, Folds& folds, int degree, const FitOptions& options,
               const TuneOptions& tune_options);

}  // namespace talweg
