#pragma once

#include "core/solve/local_model.hpp"

namespace talweg {

/// The weighted median of the residuals' sizes at a state, in the basis's units. It is exact, and
/// takes bounded memory however the rows are spread.
double median_residual(const Problem& problem, const Frame& frame, const WideVector& state);

}  // namespace talweg
