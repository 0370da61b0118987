#pragma once

#include "core/formula/recipe.hpp"

namespace talweg {

/// Splits categories into indicators. As in R, a category loses its first level wherever the term
/// without it is in the model, and would make that level redundant.
std::vector<Monomial> split_levels(const Formula& formula, const Recipe& recipe);

}  // namespace talweg
