#pragma once

#include "core/formula/recipe.hpp"

namespace talweg {

/// Of each column that the recipe's numeric variables use.
std::vector<TrainingRange> training_ranges(const Recipe& recipe, const TrainingRows& rows);

}  // namespace talweg
