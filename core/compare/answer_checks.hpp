#pragma once

#include "core/compare/closed_form.hpp"
#include "talweg/compare.hpp"

namespace talweg {

/// One contender's result.
struct Answer {
  std::vector<double> coefficients;
  std::vector<double> predictions;
  double objective = 0;
};

/// Relative differences that rounding alone can cause.
struct Tolerances {
  double predictions = 0;
  double coefficients = 0;
  std::string source;
};

/// For two optima.
Tolerances optimum_tolerances(const Problem& problem, const ClosedForm& closed_form);

/// For the ends of two plain runs like `fit`. `least_curvature` is a lower bound, for sums over
/// rows.
Tolerances step_tolerances(const Problem& problem, const ClosedForm& closed_form, const Fit& fit,
                           double least_curvature);

std::vector<Check> compare_answers(const Problem& problem, const ClosedForm& closed_form,
                                   const Tolerances& tolerances, const Answer& a, const Answer& b);

}  // namespace talweg
