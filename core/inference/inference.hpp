#pragma once

#include "core/solve/optimum.hpp"

namespace talweg {

/// Fit::inference, for an unpenalised optimum. Empty if no rows are left to estimate the noise.
std::vector<std::optional<Inference>> infer(const Optimum& optimum,
                                            std::span<const double> coefficients);

}  // namespace talweg
