// Where Newton's method starts, and how Huber's δ is found.
#include <fmt/format.h>

#include "core/dataset/copied_rows.hpp"
#include "core/objective/survey.hpp"
#include "core/solve/directions/proximal_model.hpp"
#include "core/solve/newton.hpp"
#include "core/solve/robust_scale.hpp"

namespace talweg {
namespace {

constexpr Index kMostSteps = 400;

/// Sets the intercept to its best, or near it if there are offsets, and returns the loss there.
/// Returns nothing if it has no best.
std::optional<double> start_at_mean(const Problem& problem, Optimum& optimum) {
  const Basis ones{{Term{}}};
  const auto pass = [&](Loss loss, double intercept) {
    return problem.add_up(1, [&](RowBlock block) {
      block.columns.columns = 0;
      return problem.host().audit(block, ones, {loss}, ExtendedVector{to_extended(intercept)},
                                  Arithmetic::float64, {});
    });
  };
  if (!problem.design.terms.intercept()) return pass(optimum.loss.kind, 0).totals.loss;
  const Audit at_zero = pass(Loss::poisson, 0);
  const double events = at_zero.totals.target;
  const double others = optimum.loss.kind == Loss::logistic ? at_zero.totals.weight - events
                                                            : at_zero.gradient[0].hi + events;
  if (events == 0 || others <= 0) return std::nullopt;
  optimum.state[0] = to_extended(std::log(events / others));
  return pass(optimum.loss.kind, optimum.state[0].hi).totals.loss;
}

struct SampleOptimum {
  ExtendedVector state;
  std::vector<double> gram;  ///< Scaled to all the rows. Empty if the fit avoids one.
};

/// The optimum of a fiftieth of the rows, if the problem is large and that part has one.
std::optional<SampleOptimum> sample_optimum(const Problem& problem, const Optimum& optimum) {
  constexpr Index kRun = 8;  // Neighbouring rows share cache lines.
  const Index rows = problem.design.row_count();
  const Index count = std::max({rows / 50, 100 * problem.size(), Index{4000}}) / kRun * kRun;
  if (problem.streamed() || problem.rows().columns.sparse() || count > rows / 6)
    return std::nullopt;
  std::vector<Index> picked(count);
  for (Index k = 0; k < count; ++k) picked[k] = (k - k % kRun) * (rows / count) + k % kRun;
  CopiedRows copy;
  Design design = problem.design;
  design.rows = copy.copy(problem.rows(), picked, problem.host().threads());
  if (!design.rows.weights.empty() && std::ranges::max(design.rows.weights) == 0)
    return std::nullopt;

  FitOptions options{.loss = problem.options.loss,
                     .standardize = problem.options.standardize,
                     .backend = BackendChoice::cpu,
                     .threads = problem.options.threads};
  Executor executor(options, {});
  Problem sample(design, options, executor);
  sample.penalty = problem.penalty;
  sample.penalty.lambda *= problem.divisor() / problem.total_weight;
  Optimum part{.frame = std::make_unique<Frame>(*optimum.frame),
               .loss = optimum.loss,
               .state = optimum.state};
  Newton newton(sample, part, 1e-3);
  newton.start();
  newton.descend(12);
  if (part.status != Status::converged || part.arithmetic != Arithmetic::float64 ||
      !part.model->undetermined.empty())
    return std::nullopt;
  if (avoids_gram(problem)) return SampleOptimum{std::move(part.state)};
  const Gram kind = rough_gram_pays(problem) ? Gram::rough : Gram::full;
  Sums sums = part.rows->evaluate(to_double(part.frame->coordinates.weights(part.state)), kind);
  for (double& entry : sums.gram) entry *= problem.total_weight / sample.total_weight;
  return SampleOptimum{std::move(part.state), std::move(sums.gram)};
}

void fit_from_mean(const Problem& problem, Optimum& optimum, Index last_step) {
  const std::optional<double> at_mean = start_at_mean(problem, optimum);
  Newton newton(problem, optimum, problem.options.tol);
  const ExtendedVector mean = optimum.state;
  const std::optional<SampleOptimum> sampled =
      at_mean && last_step > 0 ? sample_optimum(problem, optimum) : std::nullopt;
  if (sampled) optimum.state = sampled->state;
  if (!sampled || !(newton.start(sampled->gram) < at_mean.value_or(0))) {
    optimum.state = mean;
    optimum.model.reset();
    newton.start();
  }
  newton.descend(at_mean ? last_step : 0);
  if (!at_mean) optimum.status = Status::no_optimum;
}

/// δ follows the residuals down: to its given value, or until it is 1.345 times their scale.
void fit_huber(const Problem& problem, Optimum& optimum, Index last_step) {
  constexpr double kDeltaPerMedian = 1.345 / 0.6744897501960817;
  constexpr int kMostRounds = 60;
  const Frame& frame = *optimum.frame;
  // Starting from medians makes δ the same in any order of rows, and beside any outlier.
  ExtendedVector centre(problem.size());
  if (frame.basis.intercept())
    centre[0] = to_extended(-median_residual(problem, frame, centre, MedianOf::values));
  if (!optimum.model) optimum.state = centre;
  double spread = median_residual(problem, frame, centre);
  if (spread == 0) spread = median_residual(problem, frame, centre, MedianOf::sizes_above_zero);
  if (spread == 0) spread = 1;
  if (spread < 1e-100)
    throw InputError(
        "the target has a value over 1e100 times its usual spread; if that marks a missing value, "
        "name it with --missing");
  // Where most rows fit exactly, δ would fall for ever.
  const double least = 1e-9 * spread;
  const double given = problem.options.huber_delta.value_or(0) * frame.basis.target_scale;
  double delta = optimum.model ? optimum.loss.delta : std::max(given, kDeltaPerMedian * spread);
  for (int round = 0; round < kMostRounds; ++round) {
    if (delta != optimum.loss.delta) {
      optimum.rows.reset();
      optimum.model.reset();
    }
    optimum.loss.delta = delta;
    Newton newton(problem, optimum, problem.options.tol,
                  10 * problem.total_weight * delta * std::max(delta, spread));
    newton.start();
    newton.descend(last_step);
    if (optimum.status != Status::converged || delta == given) return;
    const double scaled =
        std::max(least, kDeltaPerMedian * median_residual(problem, frame, optimum.state));
    if (given == 0 && std::abs(scaled - delta) <= 0.02 * delta) return;
    delta = given == 0 ? scaled : std::max(given, std::min(scaled, delta / 8));
  }
}

}  // namespace

void descend_by_newton(const Problem& problem, Optimum& optimum, std::optional<Index> most_steps) {
  if (!problem.penalty.active() && problem.size() > std::max<Index>(problem.used_rows, 1000)) {
    throw InputError(fmt::format("{} terms on {} rows have no single best {} fit; give --lambda",
                                 problem.size(), problem.used_rows, name_of(problem.options.loss)));
  }
  const bool warm = optimum.frame != nullptr;
  if (!warm) {
    optimum.frame = survey(problem).frame;
    optimum.loss = {problem.options.loss};
    optimum.state.resize(problem.size());
  }
  optimum.steps = 0;
  optimum.gaps.clear();
  if (problem.options.loss == Loss::huber)
    return fit_huber(problem, optimum, most_steps.value_or(5 * kMostSteps));
  if (!warm) return fit_from_mean(problem, optimum, most_steps.value_or(kMostSteps));
  Newton newton(problem, optimum, problem.options.tol);
  newton.start();
  newton.descend(most_steps.value_or(kMostSteps));
}

}  // namespace talweg
