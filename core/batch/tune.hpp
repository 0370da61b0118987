#pragma once

#include "core/batch/folds.hpp"
#include "core/dataset/executor.hpp"

namespace talweg {

/// `tune`. With a null `executor`, it follows `options.backend`.
Tuning tune_on(Executor* executor, Folds& folds, int degree, const FitOptions& options,
               const TuneOptions& tune_options);

}  // namespace talweg
