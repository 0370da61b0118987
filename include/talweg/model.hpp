#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "talweg/design.hpp"

namespace talweg {

/// One function for each group or target.
struct ModelSet;

/// The uncertainty of a model's weights.
struct Covariance;

/// Duan's correction for a target such as log(y): two means over the residuals e. For a logarithm
/// to base b they are of bᵉ and 0, and for a square root, of e and e².
struct Smearing {
  double first = 0;
  double second = 0;
};

/// A fitted function. It predicts from a stable basis: at a high degree, even correctly rounded
/// coefficients of the terms as written would mispredict.
struct Model {
  Basis basis;
  std::vector<double> weights;  ///< Parallel to the basis.
  std::vector<std::string> column_names;
  std::shared_ptr<const Recipe> recipe;
  Loss loss = Loss::squared;
  Levels labels;  ///< Of a logistic model: what 0, 1, … stand for. Proportions have none.
  std::shared_ptr<const ModelSet> set;  ///< In place of the basis and weights, if there are many.
  std::shared_ptr<const Covariance> covariance;  ///< Null without standard errors.
  std::optional<Smearing> smearing;
  std::vector<TrainingRange> ranges;
  double shape = 0;  ///< The loss's parameter, such as Tweedie's power.
};

/// One prediction for each row of the model's stored columns: a mean, or for logistic loss, a
/// probability. A multinomial gives each row one for each label. Zero threads means all.
std::vector<double> predict(const Model& model, const MatrixView& columns, int threads = 0,
                            std::span<const double> offsets = {});

/// The level that a category's coefficients are measured from.
struct Baseline {
  std::string variable;
  std::string level;
};

/// Empty for a model of a matrix, or from a file of format 1.
std::vector<Baseline> baselines_of(const Model& model);

/// A category after a formula's `|`, with what each level adds to the linear prediction. Those of
/// the first category include the constant, and each other's first level adds 0.
struct AbsorbedEffects {
  std::string variable;
  std::vector<std::string> levels;
  std::vector<double> effects;
};

std::vector<AbsorbedEffects> absorbed_effects(const Model& model);

/// The terms that were asked for, if the model was fitted to a table.
std::optional<TableTerms> terms_of(const Model& model);
/// What the predictions are of, such as log(price), if that is not a column.
std::optional<std::string> transformed_target(const Model& model);

/// The extra spellings of a missing value that its table was read with.
std::vector<std::string> missing_of(const Model& model);
/// The usual spellings that were read as levels.
std::vector<std::string> not_missing_of(const Model& model);

}  // namespace talweg
