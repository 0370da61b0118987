#pragma once

#include "talweg/fit.hpp"

namespace talweg {

struct MinimizeOptions {
  std::vector<std::pair<std::string, double>> start;  ///< Each variable, with its first value.
  /// With a step size, it is the textbook loop. Without, it finds its own steps.
  std::optional<double> step;
  /// With a step size, exactly this many. Otherwise a cap: it stops at a gradient of 1e-9.
  std::optional<Index> steps;
  bool maximize = false;
  bool trace = false;
  std::function<bool(const Progress&)> on_progress;  ///< As in FitOptions.
};

struct Minimum {
  Status status = Status::not_converged;
  std::string message;
  Index steps = 0;
  std::vector<std::string> names;
  std::vector<double> point;
  double value = 0;
  double gradient_norm = 0;
  std::vector<std::vector<double>> path;  ///< With `trace`, the start first.
};

/// Descends on arithmetic as in a formula's I(), with the constants pi and e. Throws InputError for
/// a fault in it, or a start outside its domain.
Minimum minimize(const std::string& expression, const MinimizeOptions& options);

/// The expression's value at each point, and NaN outside its domain.
std::vector<double> evaluate(const std::string& expression, const std::vector<std::string>& names,
                             const std::vector<std::vector<double>>& points);

}  // namespace talweg
