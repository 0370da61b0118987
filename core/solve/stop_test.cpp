#include "core/solve/stop_test.hpp"
#include <utility>

namespace talweg {
namespace {

// Lengths are 2-norms over the rows, of what the coefficients add to the margins.

/// The error that float64 passes may leave in a least-squares fit, which is to have 13 digits.
constexpr double kFloat64Accuracy = 4e-14;
/// Likewise for double-double: ten digits more survive the change to the terms as written.
constexpr double kExtendedAccuracy = 1e-26;
/// Roundings in one margin or sum, as a multiple of ε.
constexpr double kRoundings = 8;
/// Steps that shrink by less than this gain no more digits.
constexpr double kStagnation = 0.5;
constexpr int kMaxDriftingSteps = 20;
/// A step that gains over this share of the objective moves the margins far.
constexpr double kFarShare = 0.02;

double square(double x) { return x * x; }

/// The sizes that rounding errors are relative to.
struct Scales {
  explicit Scales(const Optimum& optimum) {
    const Objective& objective = *optimum.objective;
    const Family& family = objective.problem.family;
    const RowTotals& totals = optimum.iterate.sums.totals;
    const double weight = objective.problem.total_weight;
    coefficients = length_of(optimum.iterate.coefficients, optimum.solver->norms);
    target = family.quadratic ? std::sqrt(totals.target_squares) : std::sqrt(weight);
    loss = totals.loss;
    if (family.has_delta) {  // Any loss beyond this is that of far outliers.
      const double delta = objective.loss.delta;
      target *= std::max(delta, objective.target_spread);
      loss = std::min(loss, 10 * std::sqrt(weight) * delta * target);
    }
    // Under a log link, a loss has parts of both signs, each about as large as its curvature.
    double cancelled = family.targets == Targets::counts ? weight : 0;
    if (const double mean = totals.target / totals.weight; !family.canonical && mean > 0) {
      cancelled = scalar::weighted_loss(objective.loss, family.link(mean), mean, weight).curvature;
      target = std::sqrt(cancelled);
    }
    objective_parts = std::abs(loss) + optimum.penalty + cancelled;
  }

  double coefficients;
  double target;
  double loss;
  double objective_parts;
};

/// The error that the coefficients may be left with.
double step_tolerance(const Optimum& optimum, const Scales& scales) {
  const Problem& problem = optimum.objective->problem;
  if (problem.sufficient != nullptr) return HUGE_VAL;  // Only a held-out error is wanted.
  if (!problem.family.quadratic) {
    // The gap is the square of that error, so a gap of tol leaves only half of tol's digits. Steps
    // go on to all but one of them, and to three more where Hessians are cheap.
    const double digits =
        problem.options.tol *
        (optimum.plan.max_gap_ratio == 0 && optimum.plan.direction != Direction::conjugate_gradients
             ? 1e-2
             : 10);
    return digits * std::sqrt(2 * scales.objective_parts);
  }
  const double size = scales.coefficients + scales.target;
  if (optimum.iterate.arithmetic == Arithmetic::double_double) return kExtendedAccuracy * size;
  // The error's direction changes with each step, so the next contraction can be worse than the
  // last, by up to the root of the condition.
  return kFloat64Accuracy * size / std::max(1.0, std::sqrt(optimum.solver->condition) / 10);
}

}  // namespace

double length_of(const ExtendedVector& vector, const std::vector<double>& norms) {
  double squares = 0;
  for (std::size_t j = 0; j < vector.size(); ++j) {
    const double part = vector[j].hi * norms[j];
    squares += part * part;
  }
  return std::sqrt(squares);
}

Convergence StopTest::measure(const Optimum& optimum, const Step& step) {
  const Problem& problem = optimum.objective->problem;
  const Iterate& iterate = optimum.iterate;
  const bool quadratic = problem.family.quadratic;
  const Scales scales(optimum);
  const double length = length_of(step.change, optimum.solver->norms);
  const bool new_arithmetic =
      std::exchange(last_arithmetic_, iterate.arithmetic) != iterate.arithmetic;
  if (step.new_model || (new_arithmetic && std::exchange(forgets_, false)))
    last_length_ = last_gap_ = NAN;
  const double contraction = length / std::exchange(last_length_, length);

  // Rounding of the margins is a floor to the loss. Rounding of the gradient's sums, magnified by
  // the condition, adds to the gap's. Only squared loss has slopes beyond float64.
  const double margin_error = kRoundings * epsilon_of(iterate.arithmetic);
  const double slope_error = quadratic ? margin_error : kRoundings * kEpsilon;
  const double condition = std::min(optimum.solver->condition, quadratic ? HUGE_VAL : 1e12);
  const double loss_floor =
      square(margin_error * scales.coefficients + slope_error * scales.target);
  const double gap_floor =
      loss_floor + square(slope_error) * condition * scales.objective_parts + step.gap_floor;
  const double gap_tolerance =
      problem.options.tol * std::abs(scales.loss + optimum.penalty) + gap_floor;

  Convergence found;
  found.finite = std::isfinite(length + iterate.sums.totals.loss) && !std::isnan(step.gap);
  found.closed = found.finite && step.gap <= gap_tolerance;
  found.at_floor = step.gap <= gap_floor;
  // The error after this step is about its length times the contraction.
  found.polished =
      length * (contraction < 1 ? contraction : 1) <= step_tolerance(optimum, scales) ||
      (!quadratic && square(length) <= loss_floor);
  found.stagnant = contraction > kStagnation || (length == 0 && !found.closed);
  found.stalled = found.stagnant && !found.closed && (quadratic || square(length) <= gap_tolerance);
  // Rough steps also drift where the objective is flat, so only their gap shows progress.
  idle_steps_ = step.gap < kStagnation * least_gap_ ? 0 : idle_steps_ + 1;
  if (idle_steps_ == 0) least_gap_ = step.gap;
  if (problem.skips_gram() && optimum.plan.direction == Direction::proximal &&
      idle_steps_ < kMaxDriftingSteps)
    found.stalled = false;
  found.far = step.gap > kFarShare * (problem.can_separate()
                                          ? std::min(scales.objective_parts, problem.total_weight)
                                          : scales.objective_parts);
  found.gap_ratio = step.gap / std::exchange(last_gap_, std::isfinite(step.gap) ? step.gap : NAN);
  found.loss_rounding = 1e-12 * (scales.objective_parts + iterate.sums.totals.loss - scales.loss);
  const bool extended = iterate.arithmetic == Arithmetic::double_double;
  found.loss_cancels = quadratic && !extended && scales.loss < 1e14 * loss_floor;
  found.exact_fit = quadratic && extended && scales.loss <= loss_floor;
  return found;
}

}  // namespace talweg
