#pragma once

#include "core/solve/directions/local_model.hpp"

namespace talweg {

enum class MedianOf { values, sizes, sizes_above_zero };

/// A weighted median of the residuals η − t at a state, in the basis's units, or 0 if there are
/// none. It is exact, and takes bounded memory however the rows are spread.
double median_residual(const Problem& problem, const Frame& frame, const ExtendedVector& state,
                       MedianOf kind = MedianOf::sizes);

}  // namespace talweg
