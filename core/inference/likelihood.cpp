#include "core/inference/likelihood.hpp"

#include "core/base/if_finite.hpp"
#include "core/formula/recipe.hpp"
#include "core/objective/multinomial.hpp"
#include "core/solve/likeliest_shape.hpp"

namespace talweg {
namespace {

/// Σ w ℓ of the null model, which reads no column. NaN if it has no optimum.
double null_loss(const Optimum& optimum, bool centred) {
  const Problem& problem = optimum.objective->problem;
  if (problem.multinomial()) return null_multinomial_loss(*optimum.objective);
  const Design& design = problem.design;
  const Basis constant{{Term{}}};
  const bool offsets =
      !design.rows.offsets.empty() || (design.recipe && !design.recipe->offsets.empty());
  if (centred && offsets) {
    const Design level{
        .rows = design.rows, .stream = design.stream, .terms = constant, .term_names = {"1"}};
    FitOptions options = problem.options;
    options.standard_errors = false;
    if (const ShapeOption* shape = shape_option(options.loss))
      options.*shape->value = optimum.objective->loss.shape;
    const Problem null(level, options, problem.data);
    const Optimum found = find_optimum(null, {});
    return usable(found.status) ? found.iterate.sums.totals.loss : NAN;
  }
  const RowTotals& totals = optimum.iterate.sums.totals;
  const double margin = centred ? problem.family.link(totals.target / totals.weight) : 0;
  if (!std::isfinite(margin)) return NAN;
  return problem.data.evaluate({constant, std::array{to_extended(margin)}, optimum.objective->loss})
      .totals.loss;
}

/// Squared loss's depends only on the weights.
double saturated_gaussian(const Problem& problem, LikelihoodRule rule) {
  const Census& census = problem.data.census();
  if (!rule.counts && census.min_weight != census.max_weight)
    return problem.data.likelihood({Basis{{Term{}}}, {}, {}}, rule).saturated;
  const Row row{.weight = rule.counts ? 1 : census.max_weight};
  return problem.observations * Likelihood::of({}, rule, row).saturated;
}

}  // namespace

Goodness goodness_of(const Optimum& optimum, const Point& point, bool centred) {
  const Problem& problem = optimum.objective->problem;
  const bool quadratic = problem.family.quadratic;
  const double loss = optimum.iterate.sums.totals.loss;
  Goodness found{.deviance = quadratic ? 2 * loss : problem.data.score(point).deviance,
                 .freedom = problem.observations - static_cast<double>(optimum.solver->rank)};
  const bool estimated = problem.family.dispersion == Dispersion::estimated;
  // In the likelihood, R takes a gamma's weights for copies, and a normal's for precisions.
  const double copies = quadratic ? problem.observations : problem.total_weight;
  const LikelihoodRule rule{problem.design.counts, estimated ? found.deviance / copies : 1};
  const Likelihood sums = quadratic ? Likelihood{found.deviance, saturated_gaussian(problem, rule)}
                          : problem.multinomial() ? Likelihood{}
                                                  : problem.data.likelihood(point, rule);
  found.dispersion = found.freedom > 0 ? sums.pearson / found.freedom : NAN;
  found.log_likelihood = sums.saturated - found.deviance / (2 * rule.dispersion) +
                         problem.observations * std::log(point.basis.target_scale);
  if (quadratic) return found;
  // A loss is half the deviance, but for a function of the target.
  problem.data.verifier().pin();
  found.null_deviance = found.deviance + 2 * (null_loss(optimum, centred) - loss);
  return found;
}

std::vector<Metric> likelihood_metrics(const Optimum& optimum, const Goodness& goodness) {
  const Problem& problem = optimum.objective->problem;
  const Family& family = problem.family;
  std::vector<Metric> metrics;
  const auto add = [&](const char* name, double value) {
    metrics.push_back({name, if_finite(value)});
  };
  if (goodness.null_deviance) {
    add("deviance", goodness.deviance);
    add("null_deviance", *goodness.null_deviance);
  }
  const RowTotals& totals = optimum.iterate.sums.totals;
  const double shape = optimum.objective->loss.shape;
  const bool estimated_shape = estimates_shape(problem.options);
  // The mean of a label fixes its variance. That of a proportion, whose square is less, does not.
  const bool of_labels =
      family.targets == Targets::labels && totals.target_squares >= (1 - 1e-12) * totals.target;
  if (estimated_shape && shape < kPoissonTheta)
    add("theta_se", 1 / std::sqrt(-shape_score(optimum, shape).curvature));
  if (family.of_residual) {
    add("residual_se", std::sqrt(goodness.dispersion) / optimum.objective->basis.target_scale);
  } else if (!of_labels) {
    add("dispersion", goodness.dispersion);
  }
  add("df_residual", goodness.freedom);
  const double parameters = static_cast<double>(optimum.solver->rank) +
                            (family.dispersion == Dispersion::estimated || estimated_shape ? 1 : 0);
  add("log_likelihood", goodness.log_likelihood);
  add("aic", 2 * parameters - 2 * goodness.log_likelihood);
  add("bic", std::log(problem.observations) * parameters - 2 * goodness.log_likelihood);
  return metrics;
}

}  // namespace talweg
