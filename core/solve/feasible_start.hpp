#pragma once

#include "core/objective/objective.hpp"
#include "core/solve/plan.hpp"

namespace talweg {

/// Moves a start to within the bounds, where its margins change least. Merely clamping a
/// coefficient can send them so far that a loss overflows, though other terms could make up for it.
/// Returns true if it moved.
bool make_feasible(const Objective& objective, ExtendedVector& coefficients);

}  // namespace talweg
