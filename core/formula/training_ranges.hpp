#pragma once

#include "core/formula/recipe.hpp"

namespace talweg {

/// Of each column of numbers that the recipe computes with.
std::vector<TrainingRange> training_ranges(const Recipe& recipe, const TrainingRows& rows);

}  // namespace talweg
