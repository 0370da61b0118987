#pragma once

#include "talweg/talweg.hpp"

namespace talweg::test {

struct Truth {
  std::vector<double> coefficients;
  std::vector<double> predictions;
  std::vector<double> standard_errors;  ///< Meaningful only at full rank with no penalty.
  double objective = 0;
};

/// Least squares or ridge from the normal equations in 450-digit arithmetic. The `vanishing` ridge
/// penalty picks the least ‖sβ‖ where terms are exactly dependent. Predictions are at the design's
/// rows, those of weight 0 included.
Truth oracle(const Design& design, const FitOptions& options = {}, double vanishing = 1e-130);

}  // namespace talweg::test
