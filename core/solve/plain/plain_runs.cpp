#include "core/solve/plain/plain_runs.hpp"

#include "core/base/across_ranks.hpp"
#include "core/base/if_finite.hpp"
#include "core/base/option.hpp"
#include "core/solve/answer.hpp"
#include "core/solve/plain/bursts.hpp"
#include "core/solve/plain/curvature.hpp"
#include "core/solve/plain/plain.hpp"
#include "talweg/backend/hashing.hpp"

namespace talweg {

PlainRuns::PlainRuns(const Problem& problem)
    : problem_(problem),
      size_(problem.size()),
      from_gram_(steps_from_gram(problem.rows, size_, problem.options)),
      start_(start_coefficients(problem.options, size_)),
      optimum_(has_single_optimum(problem) ? find_optimum(problem, std::nullopt)
                                           : unsolved(problem)),
      best_(written_coefficients(optimum_)),
      least_loss_(
          as_objective(problem, optimum_.objective->basis, optimum_.iterate.sums.totals.loss) *
          problem.divisor()),
      loss_{problem.options.loss,
            optimum_.objective->loss.delta / optimum_.objective->basis.target_scale,
            optimum_.objective->loss.shape} {
  problem.data.verifier().pin();
  if (from_gram_ || size_ <= std::min<Index>(problem.used_rows, 2048)) make_quadratic();
}

void PlainRuns::make_quadratic() {
  Sums sums = problem_.data.evaluate({problem_.design.terms, {}, {}}, {SecondOrder::gram});
  problem_.data.verifier().pin();
  quadratic_ = {std::move(sums.gram), to_double(sums.gradient), best_, {}, least_loss_};
  quadratic_.anchor_gradient = symmetric_product(quadratic_.gram, best_);
  for (Index j = 0; j < size_; ++j) {
    quadratic_.anchor_gradient[j] += quadratic_.moment[j];
    quadratic_.moment[j] = -quadratic_.moment[j];
  }
}

/// A bound on that of Σ w ℓ plus the ridge penalty.
double PlainRuns::largest_curvature(std::span<const double> ridge) {
  if (std::ranges::equal(ridge, last_ridge_)) return last_curvature_;
  const auto times_hessian = [&](std::span<const double> vector) {
    std::vector<double> product =
        quadratic_.gram.empty()
            ? to_double(problem_.data
                            .hessian_product({problem_.design.terms, {}, {}}, to_extended(vector))
                            .gradient)
            : symmetric_product(quadratic_.gram, vector);
    for (Index j = 0; j < size_; ++j)
      product[j] = problem_.family.max_curvature * product[j] + ridge[j] * vector[j];
    return product;
  };
  last_ridge_.assign(ridge.begin(), ridge.end());
  return last_curvature_ = largest_eigenvalue(times_hessian, size_);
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
  const std::vector<double> scales = penalty_scales(*optimum_.objective);
  for (Index j = 0; j < size_ && penalty.active(); ++j) {
    const TermPenalty term =
        penalty.beside_sum(divisor, 1).on_multiple(scales[j], problem_.penalty.factor(j));
    run.l1[j] = term.l1;
    run.lp[j] = term.lp;
  }

  const double curvature = std::isinf(problem_.family.max_curvature)
                               ? 1
                               : largest_curvature(run.rule.proximal ? zeros : run.lp);
  if (!std::isfinite(std::accumulate(quadratic_.moment.begin(), quadratic_.moment.end(),
                                     curvature + least_loss_))) {
    throw InputError(
        "the squares of the terms or the target overflow, so plain steps cannot be taken; rescale "
        "the data, or use " +
        spelt(Option::method, "auto"));
  }
  const std::optional<double> limit = if_finite(2 * divisor / curvature);
  if (problem_.family.quadratic) plain.stable_step = limit;
  plain.step = step.value_or(limit.value_or(2) / 2);
  run.rule.step = plain.step / divisor;

  const PlainOptions& options = problem_.options.plain;
  if (options.stop_gradient) run.rule.stop_gradient = *options.stop_gradient * divisor;
  if (options.stop_change) {  // RMSE = √(2 Σ w ℓ / W)
    run.rule.watches_objective = !problem_.family.quadratic;
    run.rule.stop_change =
        *options.stop_change *
        (run.rule.watches_objective ? divisor : std::sqrt(problem_.total_weight / 2));
  }
  return plain;
}

bool PlainRuns::advance(std::span<Run> runs, Index total_steps,
                        const std::function<bool(Index)>& proceed) {
  const auto burst = [&](Index steps) {
    from_gram_ ? advance_from_gram(runs, steps)
               : problem_.data.advance(problem_.design.terms, loss_, runs, steps);
  };
  const bool finished = advance_in_bursts(
      burst, runs, total_steps, [&](Index steps) { return !rejected_ && proceed(steps); });
  if (problem_.data.on_gpu() && from_gram_ && on_any(problem_.design.ranks(), rejected_))
    throw Rejection(StepClaim::kQuantity);
  return finished;
}

/// The CPU replays the last step of one run in each of a GPU's bursts.
void PlainRuns::advance_from_gram(std::span<Run> runs, Index steps) {
  Executor& executor = problem_.data.executor();

  const auto take = [&](Index count) {
    executor.run([&] {
      Backend& backend = executor.backend();
      if (resident_on_ != &backend) resident_ = backend.load(quadratic_);
      resident_on_ = &backend;
      resident_->advance(runs, count);
    });
  };
  if (!executor.checks_answers()) return take(steps);
  const std::vector<Run> start(runs.begin(), runs.end());
  if (steps > 1) take(steps - 1);
  std::size_t k = mixed(++bursts_) % runs.size();
  for (std::size_t tried = 1; tried < runs.size() && runs[k].progress.state != RunState::running;
       ++tried)
    k = (k + 1) % runs.size();
  const Run before = runs[k];
  take(1);
  if (executor.on_cpu()) {  // It failed before its steps were borne out.
    std::ranges::copy(start, runs.begin());
    return take(steps);
  }
  rejected_ = rejected_ || !replays(before, runs[k]);
}

bool PlainRuns::replays(const Run& before, const Run& after) const {
  if (after.progress.steps == before.progress.steps)
    return after.progress.state == RunState::diverged || after.coefficients == before.coefficients;
  std::vector<double> gradient = symmetric_product(quadratic_.gram, before.coefficients);
  std::vector<double> errors(size_);
  for (Index j = 0; j < size_; ++j) {
    gradient[j] -= quadratic_.moment[j];
    errors[j] = std::abs(quadratic_.moment[j]);
    for (Index i = 0; i < size_; ++i)
      errors[j] += std::abs(quadratic_.gram[j * size_ + i]) *
                   (std::abs(before.coefficients[i]) + std::abs(quadratic_.anchor[i]));
    errors[j] *= 64 * kEpsilon * std::sqrt(static_cast<double>(size_));
  }
  return step_holds(before, after.coefficients, gradient, errors);
}

void PlainRuns::verify() {
  if (rejected_) throw Rejection(StepClaim::kQuantity);
  problem_.data.verifier().verify();
}

RowTotals PlainRuns::totals_at(std::span<const double> coefficients) const {
  const Arithmetic arithmetic =
      problem_.family.quadratic ? gradient_arithmetic(problem_, 1) : Arithmetic::float64;
  problem_.data.verifier().pin();
  return problem_.data
      .evaluate({problem_.design.terms, to_extended(coefficients), loss_, arithmetic})
      .totals;
}

double PlainRuns::objective(const Run& run, const RowTotals& totals) {
  double sum = totals.loss;
  for (std::size_t j = 0; j < run.coefficients.size(); ++j)
    sum += TermPenalty{run.l1[j], run.lp[j], run.rule.p}.value(run.coefficients[j]);
  return sum;
}

bool PlainRuns::diverged(const Run& run) const {
  if (run.progress.state == RunState::diverged ||
      !std::ranges::all_of(run.coefficients, [](double weight) { return std::isfinite(weight); }))
    return true;
  if (problem_.family.quadratic) return false;
  Run first = run;
  first.coefficients = start_;
  const double before = objective(first, totals_at(start_));
  return !(objective(run, totals_at(run.coefficients)) <= before + 1e-9 * std::abs(before));
}

}  // namespace talweg
