#pragma once

#include "core/solve/optimum.hpp"

namespace talweg {

/// One pass over the rows, in the plan's arithmetic.
Iterate evaluate(const Objective& objective, ExtendedVector coefficients, const Plan& plan,
                 Curvature curvature);

/// The loop. It goes on from the optimum's iterate, which it first evaluates if that has no
/// gradient, counts on from its steps up to `max_steps`, and sets its status. With
/// `sampled_hessian`, the iterate's Gram matrix is only an estimate.
void descend(Optimum& optimum, Index max_steps, bool sampled_hessian = false);

/// Gives an optimum the solver of Fisher's information there, in place of its last Hessian's.
void factorise_information(Optimum& optimum);

}  // namespace talweg
