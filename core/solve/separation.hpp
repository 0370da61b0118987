#pragma once

#include "core/solve/stop_test.hpp"

// Whether an unpenalised loss has an optimum. Neither a small gradient nor large margins tell, but
// what Newton's step does to the margins does.
namespace talweg {

/// For a step from a fresh Hessian. If so, it sets the optimum's direction of recession.
bool shows_separation(Optimum& optimum, const Step& step, const Convergence& convergence);

/// An optimum exists if the step moves no margin by a half.
bool proves_optimum(const Optimum& optimum, const Step& step, bool fresh_hessian);

/// A direction with no curvature left, though the terms are independent, has already run off.
bool has_lost_rank(const Optimum& optimum);

}  // namespace talweg
