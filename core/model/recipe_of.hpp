#pragma once

#include "core/formula/recipe.hpp"
#include "talweg/model.hpp"

namespace talweg {

/// A model that was fitted to a matrix takes the columns of the same names.
inline Recipe recipe_of(const Model& model) {
  if (model.recipe) return *model.recipe;
  Recipe recipe;
  for (const std::string& name : model.column_names) {
    recipe.columns.push_back({{std::ssize(recipe.variables)}});
    recipe.variables.push_back({Expression::column(name)});
    recipe.levels.emplace_back();
  }
  return recipe;
}

}  // namespace talweg
