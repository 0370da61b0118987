#pragma once

#include "core/solve/optimum.hpp"

namespace talweg {

/// Of an unpenalised optimum, in the units of the basis's target.
struct Goodness {
  double deviance = 0;
  double freedom = 0;         ///< The observations less the rank.
  double dispersion = 0;      ///< Pearson's estimate.
  double log_likelihood = 0;  ///< In the data's units.
  std::optional<double> null_deviance;
};

/// The null model has the offsets, and if the fit is `centred`, a constant.
Goodness goodness_of(const Optimum& optimum, const Point& point, bool centred);

/// As R defines them.
std::vector<Metric> likelihood_metrics(const Optimum& optimum, const Goodness& goodness);

}  // namespace talweg
