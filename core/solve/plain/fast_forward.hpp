#pragma once

#include "core/objective/problem.hpp"
#include "core/solve/plain/bursts.hpp"

namespace talweg {

/// Puts a run with squared loss and ridge or no penalty where `total_steps` steps, or its stop
/// rule, would leave it in exact arithmetic. `least_loss` is Σ w ℓ at the optimum.
void fast_forward(const Problem& problem, Run& run, Index total_steps, double least_loss,
                  const RunWatcher& watch);

}  // namespace talweg
