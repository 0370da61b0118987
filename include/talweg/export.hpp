#pragma once

#include "talweg/model.hpp"

namespace talweg {

enum class Language { c, python, excel };

struct Export {
  /// A function `predict`, with no dependency, or one cell's formula.
  std::string code;
  /// The columns that it takes, in order: as arguments, or in the cells A2, B2, …
  std::vector<std::string> inputs;
  /// What it takes and gives, and how far rounding can move it. C and Python have these as
  /// comments.
  std::vector<std::string> notes;
};

/// With `original_units`, it predicts as under PredictOptions::original_units. Throws InputError
/// for a model that the language cannot hold.
Export export_model(const Model& model, Language language, bool original_units = false);

}  // namespace talweg
