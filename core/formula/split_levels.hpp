#pragma once

#include "core/formula/recipe.hpp"

namespace talweg {

/// Splits categories into indicators, and splines into their functions. Each combination of a
/// term's levels gets an indicator, unless the terms before it span that one: so a category loses
/// its baseline wherever the term without it is in the model, as in R, and `a:b` alone loses one
/// cell. It notes the baselines in the recipe, and the cells of `a:b` or `a/b` that have rows.
std::vector<Monomial> split_levels(const Formula& formula, const TrainingRows& rows,
                                   Recipe& recipe);

}  // namespace talweg
