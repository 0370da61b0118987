#pragma once

#include "talweg/fit.hpp"

namespace talweg::report {

/// The predictions as one column varies, and the others stay at typical values.
struct Effect {
  struct Curve {
    std::string label;  ///< The partner's value, if there is a partner.
    /// For each of the values: the prediction, and its 95% interval. NaN where there is none.
    std::vector<std::array<double, 3>> points;
  };

  const Column* column = nullptr;
  std::vector<double> values;
  std::vector<std::string> levels;  ///< Parallel to the values, if they are a category's.
  Index all_levels = 0;
  std::string partner;  ///< A column that it interacts with.
  std::vector<Curve> curves;

  /// With every other column at its typical value: from the 5th percentile to the 95th, or from the
  /// level with the least prediction to that with the greatest.
  std::array<std::string, 2> ends;
  std::array<double, 2> end_predictions{};
  double size = 0;  ///< By which effects are ranked: how far the prediction ranges between those.
};

struct Effects {
  std::vector<Effect> largest;  ///< The largest first. Only the first few have curves.
  Index columns = 0;            ///< All that the model uses.
  Index without_effect = 0;     ///< Those whose coefficients are all 0.
  bool bands = false;
  std::string predicted;  ///< What the predictions are of.
  /// A few columns' typical values, such as "area = 110".
  std::vector<std::string> typical;
};

/// `term_sizes` says roughly how much each of the model's basis terms moves the predictions.
Effects find_effects(const Fit& fit, const Table& table, std::span<const double> term_sizes,
                     std::size_t most_curves);

}  // namespace talweg::report
