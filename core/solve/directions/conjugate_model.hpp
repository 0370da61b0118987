#pragma once

#include <memory>

#include "core/base/vector.hpp"
#include "core/solve/directions/local_model.hpp"

namespace talweg {

/// Whether a ridge fit has so many terms that dozens of passes cost less than its Hessians.
bool conjugate_gradients_pay(const Problem& problem);

/// The ridge model that never forms the Hessian: each product with it is a pass over the rows.
/// Null if the penalty is too weak to bound what conjugate gradients leave of the gap.
std::unique_ptr<LocalModel> conjugate_model(const Problem& problem, const Frame& frame,
                                            Vector curvatures);

}  // namespace talweg
