#pragma once

#include "core/solve/optimum.hpp"

namespace talweg {

/// For an unpenalised optimum whose coefficients the fit has: fills in the standard errors, the
/// joint tests and the model's covariance, and returns the metrics that go with them. `constant` is
/// from `constant_combination`.
std::vector<Metric> infer(const Optimum& optimum, std::span<const double> constant, Fit& fit);

}  // namespace talweg
