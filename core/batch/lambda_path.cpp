#include "core/batch/lambda_path.hpp"

#include "core/dataset/backends.hpp"
#include "core/objective/multinomial.hpp"
#include "core/objective/survey.hpp"
#include "core/solve/answer.hpp"
#include "core/solve/quantile/quantile.hpp"
#include "talweg/tune.hpp"

namespace talweg {

namespace {

/// The objective, and its gradient by the basis's coefficients.
struct PathStart {
  std::shared_ptr<Objective> objective;
  ExtendedVector gradient;
  double row_curvature = 1;
};

/// From the survey, whose gradient is of squared loss. At the mean, a row's slope is its residual
/// times the curvature over dμ/dη, which is the mean itself under a log link.
PathStart at_mean(const Problem& problem) {
  if (problem.multinomial()) {
    MultinomialStart found = start_multinomial(problem, true);
    const Sums sums =
        problem.data.evaluate({found.objective->basis, found.coefficients, problem.loss});
    return {std::move(found.objective), sums.gradient, 1.0 / problem.loss.labels};
  }
  Survey found = survey(problem, true);
  PathStart start{std::move(found.objective), found.at_zero.gradient};
  const Family& family = problem.family;
  const double mean =
      start.objective->basis.intercept() ? -start.gradient[0].hi / problem.total_weight : 0;
  if (mean == 0 || family.of_residual) return start;
  start.row_curvature = scalar::weighted_loss(problem.loss, family.link(mean), mean, 1).curvature;
  for (DoubleDouble& entry : start.gradient)
    entry = entry * (family.canonical ? 1 : start.row_curvature / mean);
  return start;
}

/// Where an infinite λ leads: to the best fit of the unpenalised terms, with each of the others as
/// near to 0 as its bounds allow. It changes the problem's penalty to that.
PathStart at_null_fit(Problem& problem) {
  PathStart start = at_mean(problem);
  Penalty& penalty = problem.penalty;
  if (!penalty.spares_any() && problem.zero_is_feasible() && !problem.family.has_corner)
    return start;
  penalty.lower.resize(problem.size(), -HUGE_VAL);
  penalty.upper.resize(problem.size(), HUGE_VAL);
  for (Index j = problem.design.terms.first_slope(); j < problem.size(); ++j) {
    if (!penalty.spares(j))
      penalty.lower[j] = penalty.upper[j] = std::clamp(0.0, penalty.lower[j], penalty.upper[j]);
  }
  const Optimum null = find_optimum(problem, std::nullopt);
  if (null.status != Status::converged) return start;
  if (problem.family.has_corner) {  // Its curvature is the targets' density, on average.
    const double loss = as_objective(problem, null.objective->basis, null.iterate.sums.totals.loss);
    return {null.objective, quantile_gradient(null),
            problem.total_weight / problem.divisor() / (6 * loss)};
  }
  return {null.objective, null.iterate.sums.gradient, start.row_curvature};
}

}  // namespace

LambdaPath::LambdaPath(const Problem& problem)
    : decades_(problem.size() > std::max<Index>(problem.used_rows, 100) ? 3
               : problem.design.terms.chain()                           ? 9
                                                                        : 5) {
  Problem penalised = problem;
  penalised.penalty.set_strength({.lambda = 1, .p = 1});
  const PathStart start = at_null_fit(penalised);
  problem.data.verifier().end_fit(true);
  const Objective& objective = *start.objective;
  const Penalty& limits = problem.penalty;
  const ExtendedVector gradient = objective.coordinates.solver_gradient(start.gradient);
  const double level = objective.basis.intercept() ? gradient[0].hi : 0;
  double varying = 0;
  double log_curvatures = 0;
  for (const Index j : objective.varying_terms()) {
    const TermStatistics& term = objective.terms[j];
    const double factor = limits.factor(j);
    if (factor == 0) continue;
    const double slope = gradient[j].hi - level * term.mean;
    const bool held = limits.bounded() && (slope > 0 ? limits.lower[j] >= 0 : limits.upper[j] <= 0);
    if (!held) steepest_ = std::max(steepest_, std::abs(slope) / term.scale / factor);
    log_curvatures += 2 * std::log(term.sd / term.scale) - std::log(factor);
    ++varying;
  }
  steepest_ /= problem.divisor() * objective.basis.target_scale;
  curvature_ = std::exp(log_curvatures / varying) * start.row_curvature * problem.total_weight /
               problem.divisor();
  if (!std::isnormal(steepest_) || !std::isnormal(curvature_)) steepest_ = curvature_ = 1;
}

std::vector<double> LambdaPath::values(double p, double l1_ratio, int extension) const {
  constexpr int kExtensionLength = 20;
  constexpr double kExtensionDecades = 4;
  const double share = Penalty{1, p, l1_ratio}.l1_share();
  // The l1 part holds every coefficient at 0, or the other part holds them at a thousandth.
  const double sparse_top = share > 0 ? steepest_ / share : HUGE_VAL;
  const double smooth_top =
      share < 1 ? steepest_ / std::pow(1e-3 * steepest_ / curvature_, p - 1) / (1 - share)
                : HUGE_VAL;
  const double decades = decades_ + (share == 0 ? 5 * (p - 1) : std::min(-std::log10(share), 4.0));
  std::vector<double> lambdas(extension == 0 ? kPathLength : kExtensionLength);
  for (int k = 0; k < std::ssize(lambdas); ++k) {
    const double down =
        extension == 0
            ? decades * k / (kPathLength - 1)
            : decades + kExtensionDecades * (extension - 1 + (k + 1.0) / kExtensionLength);
    lambdas[k] = std::min(sparse_top, smooth_top) * std::pow(10.0, -down);
  }
  return lambdas;
}

std::vector<std::vector<double>> coefficient_path(const Design& design, const FitOptions& options,
                                                  std::span<const double> lambdas) {
  validate(options);
  Executor executor(open_cpu(options.threads), nullptr, OnFault::fail);
  Dataset data(executor, design, loss_of(design, options));
  Problem problem(design, options, data);
  problem.on_path = true;
  Optimum optimum;
  std::vector<std::vector<double>> path;
  for (const double lambda : lambdas) {
    problem.penalty.lambda = lambda;
    optimum = find_optimum(problem, std::nullopt, std::move(optimum));
    if (optimum.status == Status::interrupted) break;
    path.push_back(usable(optimum.status) ? written_coefficients(optimum) : std::vector<double>());
  }
  return path;
}

}  // namespace talweg
