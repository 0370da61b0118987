#include "core/compare/answer_checks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/compare/exact_rows.hpp"
#include "core/solve/plain/plain.hpp"

namespace talweg {
namespace {

/// 0 / 0 is no difference, and NaN is an infinite one.
double relative(double difference, double size) {
  if (std::isnan(difference)) return HUGE_VAL;
  return difference == 0 ? 0 : difference / size;
}

/// The root mean square of the predictions' parts, which their rounding is relative to.
double bulk(const ClosedForm& closed_form, std::span<const double> coefficients) {
  double sum = closed_form.target_size();
  for (std::size_t j = 0; j < coefficients.size(); ++j)
    sum += closed_form.sizes()[j] * std::abs(coefficients[j]);
  return sum;
}

/// How many times larger the offsets are than what they leave of the target.
double offset_ratio(const Problem& problem, const ClosedForm& closed_form) {
  return offset_size(problem) / (closed_form.target_size() > 0 ? closed_form.target_size() : 1);
}

}  // namespace

Tolerances optimum_tolerances(const Problem& problem, const ClosedForm& closed_form) {
  // A fit ends with about 13 digits in a well-conditioned basis, or all 16 after double-double
  // passes. The closed form's own error grows with its condition.
  const double solver = 1e-12 * std::sqrt(static_cast<double>(problem.size())) +
                        4 * kEpsilon * offset_ratio(problem, closed_form);
  const double condition = closed_form.condition();
  const double own = 64 * kExtendedEpsilon * condition * static_cast<double>(problem.size());
  // Stored in float64, weights that cancel each other lose digits of the predictions.
  const double cancellation =
      problem.design.terms.chain() && problem.options.lambda == 0 ? 1 : condition;
  return {
      solver + own + 16 * kEpsilon * cancellation,
      solver + own * std::max(1.0, condition * kEpsilon),
      fmt::format("13-digit solves of {} terms, at condition {:.2g}", problem.size(), condition)};
}

Tolerances step_tolerances(const Problem& problem, const ClosedForm& closed_form, const Fit& fit,
                           double least_curvature) {
  // Each step rounds the weights, and uses sums that are rounded too. Such errors gather until the
  // slowest direction forgets them, or the fastest, if the step is near the limit.
  const double steps = static_cast<double>(fit.steps) + 1;
  const double step = fit.step.value_or(1);
  const double fastest = fit.stable_step ? 2 * step / *fit.stable_step : 1;
  const double slow = std::min(steps, problem.divisor() / (step * least_curvature));
  const double ringing = std::min(steps, 1 / std::max(2 - fastest, 0.0));
  const double rounding =
      kEpsilon * (16 + std::sqrt(static_cast<double>(problem.used_rows + problem.size())));
  const bool real = !fit.fast_forward;

  double norm = 0;
  for (const double weight : start_coefficients(problem.options, problem.size()))
    norm = std::hypot(norm, weight);
  for (const double weight : fit.coefficients) norm = std::hypot(norm, weight);
  double size = 0;
  for (const double term : closed_form.sizes()) size = std::hypot(size, term);
  const double reach =
      1 + (closed_form.target_size() > 0 ? size * norm / closed_form.target_size() : size * norm);
  const double by_offsets = 4 * kEpsilon * offset_ratio(problem, closed_form);
  // An error along a slow direction moves the predictions by only the root of its curvature.
  return {
      rounding * (16 + ringing + (real ? std::sqrt(slow / fastest) : 0)) * reach + by_offsets,
      rounding * (16 + ringing + (real ? slow : std::sqrt(slow))) + by_offsets * std::sqrt(slow),
      fmt::format("float64 rounding, gathered over {:.3g} steps", std::max(slow, ringing))};
}

std::vector<Check> compare_answers(const Problem& problem, const ClosedForm& closed_form,
                                   const Tolerances& tolerances, const Answer& a, const Answer& b) {
  const std::span<const double> weights = problem.design.rows.weights;
  const double target = closed_form.target_size() > 0 ? closed_form.target_size() : 1;
  double squares = 0;
  for (std::size_t i = 0; i < a.predictions.size(); ++i) {
    const double weight = weights.empty() ? 1 : weights[i];
    if (weight > 0) squares += weight * std::pow((a.predictions[i] - b.predictions[i]) / target, 2);
  }
  const double predictions = relative(std::sqrt(squares / problem.total_weight), 1);

  // Plain steps treat all weights alike. An optimum's are compared by what they add to the fit.
  const bool plain = problem.options.method == Method::plain;
  double difference = 0;
  double size = 0;
  const std::vector<double> start = start_coefficients(problem.options, problem.size());
  for (std::size_t j = 0; j < a.coefficients.size(); ++j) {
    difference = std::hypot(
        difference, (plain ? 1 : closed_form.sizes()[j]) * (a.coefficients[j] - b.coefficients[j]));
    size = std::hypot(size, b.coefficients[j], start[j]);
  }
  const double coefficients =
      relative(difference, plain ? size : bulk(closed_form, b.coefficients));

  // J moves by the residuals times the change in the predictions, and likewise for the penalty.
  const double whole = target * target * problem.total_weight / problem.divisor() / 2;
  const double scale =
      std::max({a.objective, b.objective, whole * tolerances.predictions * tolerances.predictions});
  const double objective_tolerance =
      4 * tolerances.predictions * std::sqrt(whole / scale) +
      (problem.options.lambda > 0 ? 4 * tolerances.coefficients : 0) + 1e-13;
  std::vector<Check> checks{
      {"predictions", predictions, tolerances.predictions, tolerances.source},
      {"coefficients", coefficients, tolerances.coefficients, tolerances.source}};
  if (std::isfinite(whole)) {
    checks.push_back({"objective", relative(std::abs(a.objective - b.objective), scale),
                      objective_tolerance, "the predictions' tolerance, times the residuals"});
  }
  return checks;
}

}  // namespace talweg
