#include "core/solve/likeliest_shape.hpp"

#include "core/solve/descent.hpp"

namespace talweg {
namespace {

/// By Newton's method on log θ, within a bracket. It stops once a step is this `short`.
double likeliest_theta(const Optimum& optimum, double short_step) {
  constexpr int kMaxTrials = 100;
  constexpr double kLongestStep = 2;
  // Beyond this multiple of the counts, the variance is Poisson's to seven digits, and the
  // likelihood's slope is soon all rounding.
  constexpr double kUnbounded = 1e7;
  const RowTotals& totals = optimum.iterate.sums.totals;
  const double limit = std::log(kUnbounded * totals.target_squares / totals.target);
  double at = std::min(std::log(optimum.objective->loss.shape), limit);
  double low = -HUGE_VAL;
  double high = HUGE_VAL;
  for (int trial = 0; trial < kMaxTrials; ++trial) {
    const double theta = std::exp(at);
    const scalar::ShapeScore score = shape_score(optimum, theta);
    const double slope = theta * score.slope;
    const double curvature = slope + theta * theta * score.curvature;
    if (slope > 0 && at >= limit) return kPoissonTheta;
    (slope > 0 ? low : high) = at;
    const double newton = curvature < 0 ? -slope / curvature : std::copysign(HUGE_VAL, slope);
    if (std::abs(newton) <= short_step) return std::exp(at + newton);
    at = std::min(at + std::clamp(newton, -kLongestStep, kLongestStep), limit);
    if (at <= low || at >= high) at = (low + high) / 2;
    if (high - low <= short_step * short_step) break;
  }
  return std::exp(at);
}

}  // namespace

scalar::ShapeScore shape_score(const Optimum& optimum, double shape) {
  const Objective& objective = *optimum.objective;
  LossFunction loss = objective.loss;
  loss.shape = shape;
  return objective.problem.data
      .likelihood({objective.basis, objective.coordinates.in_basis(optimum.coefficients), loss},
                  {.by_shape = true})
      .by_shape;
}

void descend_with_shape(Optimum& optimum, Index max_steps) {
  // θ and the coefficients are orthogonal in expectation, so that each round gains several digits.
  constexpr int kMaxRounds = 200;
  double& theta = optimum.objective->loss.shape;
  const double tolerance = std::max(100 * optimum.objective->problem.options.tol, 1e-12);
  double change = 1;
  for (int round = 1; optimum.status == Status::converged; ++round) {
    const double next = likeliest_theta(optimum, std::clamp(change / 10, 1e-6, 0.01));
    const double last = std::exchange(change, std::abs(std::log(next / theta)));
    if (change <= tolerance || (change < 1e-6 && change > 0.9 * last)) return;
    theta = next;
    optimum.iterate = {optimum.coefficients};
    if (change > 0.05) optimum.solver.reset();
    descend(optimum, max_steps + (optimum.objective->problem.options.steps ? 0 : optimum.steps));
    if (round == kMaxRounds) optimum.status = Status::not_converged;
  }
}

}  // namespace talweg
