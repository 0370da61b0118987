#include "core/solve/plain/plain_runs.hpp"

#include "core/base/if_finite.hpp"
#include "core/objective/loss_facts.hpp"
#include "core/solve/answer.hpp"
#include "core/solve/plain/bursts.hpp"
#include "core/solve/plain/curvature.hpp"
#include "core/solve/plain/plain.hpp"

namespace talweg {

PlainRuns::PlainRuns(const Problem& problem)
    : problem_(problem),
      size_(problem.size()),
      from_gram_(steps_from_gram(problem.design, problem.options)),
      start_(start_weights(problem.options, size_)),
      optimum_(find_optimum(problem, std::nullopt)),
      best_(written_coefficients(problem, optimum_)),
      least_loss_(as_objective(problem, optimum_.frame->basis, optimum_.totals.loss) *
                  problem.divisor()),
      loss_{optimum_.loss.kind, optimum_.loss.delta / optimum_.frame->basis.target_scale} {
  optimum_.rows.reset();
  if (from_gram_ || size_ <= std::min<Index>(problem.used_rows, 2048)) make_quadratic();
}

void PlainRuns::make_quadratic() {
  Sums sums = LoadedRows(problem_, problem_.design.terms, {})
                  .evaluate(std::vector<double>(size_), Gram::full);
  quadratic_ = {std::move(sums.gram), std::move(sums.gradient), best_, {}, least_loss_};
  quadratic_.anchor_gradient = symmetric_product(quadratic_.gram, best_);
  for (Index j = 0; j < size_; ++j) {
    quadratic_.anchor_gradient[j] += quadratic_.moment[j];
    quadratic_.moment[j] = -quadratic_.moment[j];
  }
}

/// A bound on that of Σ w ℓ plus the ridge penalty.
double PlainRuns::largest_curvature(std::span<const double> ridge) {
  if (std::ranges::equal(ridge, last_ridge_)) return last_curvature_;
  const double steepest = facts_of(loss_.kind).most_curvature;
  LoadedRows no_target(problem_, problem_.design.terms, {}, LoadedRows::Target::zero);
  last_ridge_.assign(ridge.begin(), ridge.end());
  return last_curvature_ = largest_eigenvalue(
             [&](std::span<const double> vector) {
               std::vector<double> product = quadratic_.gram.empty()
                                                 ? no_target.evaluate(vector, Gram::none).gradient
                                                 : symmetric_product(quadratic_.gram, vector);
               for (Index j = 0; j < size_; ++j)
                 product[j] = steepest * product[j] + ridge[j] * vector[j];
               return product;
             },
             size_);
}

PlainRun PlainRuns::prepare(const Penalty& penalty, std::optional<double> step) {
  const double divisor = problem_.divisor();
  const std::vector<double> zeros(size_);
  PlainRun plain{{{.p = penalty.quadratic() ? 2 : penalty.p, .proximal = !penalty.quadratic()},
                  {},
                  start_,
                  zeros,
                  zeros}};
  Run& run = plain.run;
  const std::vector<double> scales = penalty_scales(problem_, optimum_);
  for (Index j = 0; j < size_ && penalty.active(); ++j) {
    const TermPenalty term = penalty.beside_sum(divisor, 1).on_multiple(scales[j]);
    run.l1[j] = term.l1;
    run.lp[j] = term.lp;
  }

  const double curvature =
      loss_.kind == Loss::poisson ? 1 : largest_curvature(run.rule.proximal ? zeros : run.lp);
  if (!std::isfinite(std::accumulate(quadratic_.moment.begin(), quadratic_.moment.end(),
                                     curvature + least_loss_))) {
    throw InputError(
        "the squares of the terms or the target overflow, so plain steps cannot be taken; rescale "
        "the data, or use --method auto");
  }
  const std::optional<double> limit = if_finite(2 * divisor / curvature);
  if (loss_.kind == Loss::squared) plain.stable_step = limit;
  plain.step = step.value_or(limit.value_or(2) / 2);
  run.rule.step = plain.step / divisor;

  const PlainOptions& options = problem_.options.plain;
  if (options.stop_gradient) run.rule.stop_gradient = *options.stop_gradient * divisor;
  if (options.stop_change) {  // RMSE = √(2 Σ w ℓ / W)
    run.rule.watches_objective = loss_.kind != Loss::squared;
    run.rule.stop_change =
        *options.stop_change *
        (run.rule.watches_objective ? divisor : std::sqrt(problem_.total_weight / 2));
  }
  return plain;
}

bool PlainRuns::advance(std::span<Run> runs, Index total_steps,
                        const std::function<bool(Index)>& proceed) {
  if (!from_gram_) {
    if (!resident_)
      resident_ = std::make_unique<LoadedRows>(problem_, problem_.design.terms, loss_);
    return descend(*resident_, runs, total_steps, proceed);
  }
  // After a fault, the CPU resumes from the runs as their last whole burst left them.
  return problem_.executor.run([&](Backend& backend) {
    if (resident_on_ != &backend) resident_ = backend.load(quadratic_);
    resident_on_ = &backend;
    return descend(*resident_, runs, total_steps, proceed);
  });
}

RowTotals PlainRuns::totals_at(std::span<const double> weights) const {
  const bool exact = problem_.tiny() && loss_.kind == Loss::squared;
  return problem_
      .audit(problem_.design.terms, loss_, to_extended(weights),
             exact ? Arithmetic::double_double : Arithmetic::float64)
      .totals;
}

double PlainRuns::objective(const Run& run, const RowTotals& totals) {
  double sum = totals.loss;
  for (std::size_t j = 0; j < run.weights.size(); ++j)
    sum += TermPenalty{run.l1[j], run.lp[j], run.rule.p}.value(run.weights[j]);
  return sum;
}

bool PlainRuns::diverged(const Run& run) const {
  if (run.progress.state == RunState::diverged ||
      !std::ranges::all_of(run.weights, [](double weight) { return std::isfinite(weight); }))
    return true;
  if (loss_.kind == Loss::squared) return false;
  Run first = run;
  first.weights = start_;
  const double before = objective(first, totals_at(start_));
  return !(objective(run, totals_at(run.weights)) <= before + 1e-9 * std::abs(before));
}

}  // namespace talweg
