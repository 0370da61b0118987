#pragma once

#include "core/compare/exact_objective.hpp"

namespace talweg {

/// Checks that two fits of one problem are the same function, to rounding. `b` may have been
/// fitted elsewhere.
std::vector<Check> compare_fits(const Problem& problem, const ExactObjective& exact, const Fit& a,
                                const Fit& b);

/// ‖a − b‖ / ‖b‖, which is infinite if that is undefined, and 0 if they are equal.
double relative_distance(std::span<const double> a, std::span<const double> b);

}  // namespace talweg
