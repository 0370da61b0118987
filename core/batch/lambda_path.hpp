#pragma once

#include "core/objective/problem.hpp"

namespace talweg {

inline constexpr int kPathLength = 100;

/// Chooses that many values of λ that run from next to no fit down to next to no penalty.
class LambdaPath {
 public:
  explicit LambdaPath(const Problem& problem);

  /// The largest first. Each extension after 0 goes on from the one before, more coarsely.
  std::vector<double> values(double p, double l1_ratio, int extension) const;

 private:
  double steepest_ = 0;   ///< The largest slope of J by a standardised coefficient, at no fit.
  double curvature_ = 0;  ///< A typical one, likewise.
  double decades_;        ///< That a lasso's path spans.
};

}  // namespace talweg
