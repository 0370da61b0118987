#pragma once

#include "core/solve/optimum.hpp"

namespace talweg {

/// The derivatives of the log-likelihood by the loss's shape, at the optimum's coefficients.
scalar::ShapeScore shape_score(const Optimum& optimum, double shape);

/// From the optimum at one θ, moves θ and the coefficients in turn until both are the most likely.
/// Where the likelihood rises with θ for ever, θ ends at kPoissonTheta.
void descend_with_shape(Optimum& optimum, Index max_steps);

}  // namespace talweg
