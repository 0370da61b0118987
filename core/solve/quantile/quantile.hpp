#pragma once

#include "core/solve/optimum.hpp"

namespace talweg {

/// Takes an optimum that has only its objective to the least pinball loss plus penalty.
void descend_to_quantile(Optimum& optimum, Index max_steps);

/// The gradient of the pinball loss by the basis's coefficients, at a quantile fit. The corner is
/// rounded, so that rows on the fit share their slope as the optimum would have them.
ExtendedVector quantile_gradient(const Optimum& optimum);

}  // namespace talweg
