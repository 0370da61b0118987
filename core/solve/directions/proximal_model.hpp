#pragma once

#include "core/solve/directions/slope_hessian.hpp"

namespace talweg {

/// The model for any penalty, which it reads from the problem at each proposal, so that one model
/// serves a whole path. Its gap is a duality gap.
std::unique_ptr<LocalModel> proximal_model(const Problem& problem, const Frame& frame,
                                           std::unique_ptr<SlopeHessian> hessian);

/// Whether the problem has so many terms that their whole Gram matrix is not worth making.
bool avoids_gram(const Problem& problem);

/// The proximal model for such a problem. With a sparse penalty, it makes the Hessian only of the
/// terms that are in use or are about to be.
std::unique_ptr<LocalModel> gramless_model(const Problem& problem, const Frame& frame,
                                           LossFunction loss, const ExtendedVector& state,
                                           Gram kind);

/// The penalty on a state, beside the sum of losses.
double penalty_at(const Problem& problem, const Frame& frame, const ExtendedVector& state);

}  // namespace talweg
