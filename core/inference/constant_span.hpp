#pragma once

#include "core/solve/optimum.hpp"

namespace talweg {

/// Coefficients, in the basis, that make the terms add up to 1 in every row: the intercept's, or
/// those of all the levels of a category. Empty if none were found.
std::vector<double> constant_combination(const Optimum& optimum);

}  // namespace talweg
