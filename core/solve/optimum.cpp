// Where the descent starts, and how Huber's δ is found.

#include "core/solve/optimum.hpp"

#include "core/base/option.hpp"
#include "core/objective/level_terms.hpp"
#include "core/objective/multinomial.hpp"
#include "core/objective/survey.hpp"
#include "core/solve/descent.hpp"
#include "core/solve/likeliest_shape.hpp"
#include "core/solve/quantile/quantile.hpp"

namespace talweg {
namespace {

constexpr Index kMaxSteps = 400;
/// Huber's 1.345 SDs, where a normal's median size is 0.6745 of one.
constexpr double kDeltaPerMedian = 1.345 / 0.6744897501960817;

/// For squared loss, the survey's pass is the descent's first. Other losses keep only its totals.
Optimum at_zero(const Problem& problem, const Plan& plan) {
  const bool quadratic = problem.family.quadratic;
  Survey found = survey(problem, problem.penalty.active() || plan.direction == Direction::dual,
                        quadratic ? plan.curvature() : Curvature{});
  const ExtendedVector zeros(problem.size());
  const bool extended = !found.at_zero.extended_gram.empty();
  return {.objective = std::move(found.objective),
          .plan = plan,
          .iterate = {zeros,
                      {},
                      quadratic ? std::move(found.at_zero) : Sums{found.at_zero.totals},
                      extended ? Arithmetic::double_double : Arithmetic::float64},
          .coefficients = zeros};
}

/// The loss of the intercept alone, which reads no column.
Sums at_intercept(const Problem& problem, double intercept, const LossFunction& loss) {
  return problem.data.evaluate({Basis{{Term{}}}, std::array{to_extended(intercept)}, loss});
}

/// Sets the intercept to its best, or near it if there are offsets. Returns false if it has no
/// best.
bool start_at_mean(Optimum& optimum) {
  const Objective& objective = *optimum.objective;
  if (!objective.basis.intercept()) return true;
  const Family& family = objective.problem.family;
  const RowTotals totals = optimum.iterate.sums.totals;
  const double best = family.link(totals.target / totals.weight);
  if (!std::isfinite(best)) return objective.problem.bounds_intercept();
  // The slope of a canonical loss is μ − y.
  const Sums zero = at_intercept(objective.problem, 0,
                                 family.canonical ? objective.loss : LossFunction{Loss::poisson});
  const double by_offsets = family.link((zero.gradient[0].hi + totals.target) / totals.weight);
  // Where huge offsets leave the link's range, squared loss still gives their mean.
  const auto mean_offset = [&] {
    const Sums sums = objective.problem.data.evaluate({Basis{{Term{}}}, {}, {}});
    return (sums.gradient[0].hi + totals.target) / totals.weight;
  };
  optimum.iterate.coefficients[0] =
      to_extended(best - (std::isfinite(by_offsets) ? by_offsets : mean_offset()));
  return true;
}

/// Moves the start to the optimum of a sample of the rows, if that is better, and lends it the
/// sample's Hessian. Returns true if it did.
bool start_at_sample(Optimum& optimum, Index count) {
  const Objective& objective = *optimum.objective;
  const Problem& problem = objective.problem;
  Dataset rows(problem.data, spread_rows(problem.rows, count), false);
  if (!(rows.census().total_weight() >= 1e-100)) return false;

  const FitOptions options{
      .loss = problem.options.loss, .tol = 1e-3, .threads = problem.options.threads};
  Problem sample(problem.design, options, rows);
  sample.penalty = problem.penalty;
  sample.penalty.lambda *= problem.divisor() / problem.total_weight;
  Optimum part{.objective = std::make_unique<Objective>(sample, objective),
               .plan = make_plan(sample),
               .iterate = {optimum.iterate.coefficients}};
  descend(part, 12);
  if (part.status != Status::converged || part.plan.hessian == Arithmetic::double_double ||
      !std::ranges::all_of(part.solver->undetermined,
                           [&](Index j) { return objective.terms[j].fixed; }))
    return false;

  const double at_mean =
      problem.multinomial()
          ? null_multinomial_loss(objective)
          : at_intercept(problem,
                         objective.basis.intercept() ? optimum.iterate.coefficients[0].hi : 0,
                         objective.loss)
                .totals.loss;
  const Curvature curvature = optimum.plan.curvature();
  const bool lends = curvature.order == SecondOrder::gram && optimum.plan.max_gap_ratio > 0 &&
                     curvature.arithmetic != Arithmetic::double_double;
  Iterate start =
      evaluate(objective, part.coefficients, optimum.plan, lends ? Curvature{} : curvature);
  if (!(start.sums.totals.loss + objective.penalty_at(start.coefficients) < at_mean)) return false;
  if (lends) {
    start.sums.gram = rows.evaluate(start.point(objective), curvature).gram;
    for (double& entry : start.sums.gram) entry *= problem.total_weight / sample.total_weight;
  }
  optimum.iterate = std::move(start);
  return lends;
}

/// Moves each level of the largest category toward its own best. Under a log link Newton's step
/// for one is a ratio less 1, and the line search would hold all back for the largest.
void start_at_levels(Optimum& optimum) {
  const Objective& objective = *optimum.objective;
  const std::optional<LevelTerms> levels = level_terms(objective.problem);
  if (!levels ||
      (objective.problem.penalty.active() && objective.problem.design.absorbed_terms == 0))
    return;
  const Iterate at_mean =
      evaluate(objective, optimum.iterate.coefficients, optimum.plan, {SecondOrder::moments});
  ExtendedVector coefficients = at_mean.coefficients;
  for (Index j = 0; j < objective.size(); ++j) {
    const double scale = objective.basis.terms[j].scale;
    const double move = -scale * at_mean.sums.gradient[j].hi / at_mean.sums.term_squares[j].hi;
    if (levels->in_largest_group[j] && !objective.terms[j].constant && std::isfinite(move))
      coefficients[j].hi += std::copysign(std::log1p(std::abs(move)), move) / scale;
  }
  Iterate moved = evaluate(objective, std::move(coefficients), optimum.plan, {});
  if (moved.sums.totals.loss < at_mean.sums.totals.loss) optimum.iterate = std::move(moved);
}

double median_residual(const Objective& objective, const ExtendedVector& coefficients,
                       MedianOf kind = MedianOf::sizes) {
  Basis basis = objective.basis;
  ExtendedVector in_basis = objective.coordinates.in_basis(coefficients);
  const auto zero = [](DoubleDouble coefficient) { return coefficient.hi == 0; };
  if (basis.intercept() && std::all_of(in_basis.begin() + 1, in_basis.end(), zero)) {
    basis.terms.resize(1);
    in_basis.resize(1);
  }
  return objective.problem.data.median({basis, in_basis, {}}, kind);
}

/// Starting from medians makes δ the same in any order of rows, and beside any outlier.
void start_at_median(Optimum& optimum) {
  Objective& objective = *optimum.objective;
  ExtendedVector& centre = optimum.iterate.coefficients;
  if (objective.basis.intercept())
    centre[0] = to_extended(-median_residual(objective, centre, MedianOf::values));
  double spread = median_residual(objective, centre);
  if (spread == 0) spread = median_residual(objective, centre, MedianOf::sizes_above_zero);
  if (spread == 0) spread = 1;
  if (spread < 1e-100) {
    throw InputError(fmt::format(
        "the target has a value over 1e100 times its usual spread; if that marks a missing value, "
        "name it with {}",
        Option::missing));
  }
  objective.target_spread = spread;
  objective.loss.delta =
      std::max(objective.problem.options.huber_delta.value_or(0) * objective.basis.target_scale,
               kDeltaPerMedian * spread);
}

/// δ follows the residuals down: to its given value, or until it is 1.345 times their scale.
void descend_with_delta(Optimum& optimum, Index max_steps) {
  constexpr int kMaxRounds = 60;
  Objective& objective = *optimum.objective;
  const Problem& problem = objective.problem;
  const double given = problem.options.huber_delta.value_or(0) * objective.basis.target_scale;
  // Where most rows fit exactly, δ would fall for ever. With a term for every row, any target can
  // be fitted so, and small residuals say nothing of the noise.
  const double min_delta =
      (problem.size() >= problem.used_rows ? 0.1 : 1e-9) * objective.target_spread;
  double& delta = objective.loss.delta;
  for (int round = 1;; ++round) {
    descend(optimum, max_steps);
    if (optimum.status != Status::converged || delta == given || round == kMaxRounds) return;
    const double scaled =
        std::max(min_delta, kDeltaPerMedian * median_residual(objective, optimum.coefficients));
    if (given == 0 && std::abs(scaled - delta) <= 0.02 * delta) return;
    delta = given == 0 ? scaled : std::max(given, std::min(scaled, delta / 8));
    optimum.iterate = {optimum.coefficients};
    optimum.solver.reset();
  }
}

Optimum at_label_shares(const Problem& problem, const Plan& chosen) {
  Plan plan = chosen;
  MultinomialStart start = start_multinomial(problem, problem.penalty.active());
  if (!start.clear_rank && plan.direction == Direction::conjugate_gradients)
    raise_hessian(problem, plan);
  return {.objective = std::move(start.objective),
          .plan = plan,
          .iterate = {start.coefficients},
          .coefficients = start.coefficients};
}

void descend_multinomial(Optimum& optimum, Index max_steps, bool warm) {
  // Only exact steps show a separation, and conjugate gradients take this many only toward one.
  constexpr Index kMaxInexactSteps = 25;
  const Objective& objective = *optimum.objective;
  const Problem& problem = objective.problem;
  if (problem.design.terms.intercept() &&
      std::ranges::count(objective.label_weights, 0.0) == problem.loss.labels - 1) {
    descend(optimum, 0);
    optimum.status = Status::no_optimum;
    return;
  }
  const Index sample = warm || max_steps == 0 ? 0 : starting_sample(problem);
  bool lent_hessian = sample > 0 && start_at_sample(optimum, sample);
  if (problem.can_separate() && optimum.plan.direction == Direction::conjugate_gradients &&
      max_steps > kMaxInexactSteps) {
    descend(optimum, kMaxInexactSteps);
    if (optimum.status != Status::not_converged)
      return centre_over_labels(objective, optimum.coefficients);
    if (optimum.plan.direction == Direction::conjugate_gradients)
      raise_hessian(problem, optimum.plan);
    optimum.solver.reset();
    lent_hessian = false;
  }
  descend(optimum, max_steps, lent_hessian);
  centre_over_labels(objective, optimum.coefficients);
}

}  // namespace

bool has_single_optimum(const Problem& problem) {
  return problem.family.quadratic || problem.penalty.active() ||
         problem.design.absorbed_terms > 0 ||
         problem.size() <= std::max<Index>(problem.used_rows, 1000);
}

Optimum unsolved(const Problem& problem) {
  if (problem.multinomial()) return at_label_shares(problem, {});
  Optimum optimum = at_zero(problem, {Direction::dual});
  if (problem.family.has_delta) start_at_median(optimum);
  if (const auto given = problem.options.huber_delta)
    optimum.objective->loss.delta = *given * optimum.objective->basis.target_scale;
  return optimum;
}

Optimum find_optimum(const Problem& problem, std::optional<Index> max_steps, Optimum previous,
                     const std::optional<Plan>& forced) {
  const Family& family = problem.family;
  if (!has_single_optimum(problem)) {
    throw InputError(fmt::format("{} terms on {} rows have no single best {} fit; give {}",
                                 problem.size(), problem.used_rows, family.name, Option::lambda));
  }
  const bool warm = !family.has_corner && previous.status == Status::converged &&
                    problem.penalty.active() &&
                    (previous.plan.direction == Direction::proximal || problem.skips_gram() ||
                     (problem.multinomial() && previous.penalty > 0));
  if (!warm) previous = {};
  // These hold the penalty that they were made with.
  if (problem.skips_gram() && previous.plan.direction != Direction::proximal)
    previous.solver.reset();
  Optimum optimum = warm ? std::move(previous)
                         : (problem.multinomial() ? at_label_shares : at_zero)(
                               problem, forced.value_or(make_plan(problem)));
  optimum.steps = 0;
  optimum.gaps.clear();
  // Only the proximal solver reads the penalty at each step.
  if (optimum.plan.direction != Direction::proximal) optimum.solver.reset();

  if (problem.multinomial()) {
    descend_multinomial(optimum, max_steps.value_or(kMaxSteps), warm);
  } else if (family.has_corner) {
    descend_to_quantile(optimum, max_steps.value_or(5 * kMaxSteps));
  } else if (family.has_delta) {
    if (!warm) start_at_median(optimum);
    descend_with_delta(optimum, max_steps.value_or(5 * kMaxSteps));
  } else if (warm || family.quadratic) {
    descend(optimum, max_steps.value_or(kMaxSteps));
  } else if (start_at_mean(optimum)) {
    if (estimates_shape(problem.options)) optimum.objective->loss.shape = 1;
    if (optimum.plan.direction == Direction::elimination) start_at_levels(optimum);
    const Index sample = max_steps == 0 ? 0 : starting_sample(problem);
    const bool lent_hessian = sample > 0 && start_at_sample(optimum, sample);
    descend(optimum, max_steps.value_or(kMaxSteps), lent_hessian);
  } else {
    descend(optimum, 0);
    optimum.status = Status::no_optimum;
  }
  if (estimates_shape(problem.options)) descend_with_shape(optimum, max_steps.value_or(kMaxSteps));
  return optimum;
}

}  // namespace talweg
