#include "core/inference/inference.hpp"

#include <boost/math/distributions/chi_squared.hpp>
#include <numeric>
#include <ranges>

#include "core/base/option.hpp"
#include "core/base/threads.hpp"
#include "core/formula/recoding.hpp"
#include "core/inference/eliminated.hpp"
#include "core/inference/likelihood.hpp"
#include "core/inference/sandwich.hpp"
#include "core/inference/term_sets.hpp"
#include "core/inference/wald.hpp"

namespace talweg {
namespace {

/// Below this many terms, waking threads costs more than it saves.
constexpr Index kThreadedTerms = 200;

Eigen::VectorXd whitened_by(const Factor& factor, const Functional& functional) {
  const std::vector<double> entries = factor.whiten(functional);
  return Eigen::Map<const Eigen::VectorXd>(entries.data(), std::ssize(entries));
}

Eigen::MatrixXd inverse_root(const Factor& factor, Index size, int threads) {
  const auto column = [&](Index j) { return whitened_by(factor, {{j, to_extended(1.0)}}); };
  Eigen::MatrixXd root(column(size - 1).size(), size);
  for_each_index(size, size > kThreadedTerms ? threads : 1,
                 [&](Index j) { root.col(j) = column(j); });
  return root;
}

/// NaN where two-way clustering makes a variance negative.
std::vector<double> standard_errors(const Optimum& optimum, const Covariance& covariance) {
  constexpr Index kBlock = 256;
  const Objective& objective = *optimum.objective;
  const Index size = objective.size();
  const int threads = size > kThreadedTerms ? objective.problem.threads() : 1;
  const bool definite = objective.problem.design.clusterings.size() < 2;
  const std::vector<WrittenFunctional> written = written_functionals(
      objective.basis, objective.coordinates, objective.problem.design.recipe.get());
  std::vector<double> errors(size);
  for (Index first = 0; first < size; first += kBlock) {
    Eigen::MatrixXd columns(covariance.root.rows(), std::min(kBlock, size - first));
    for_each_index(columns.cols(), threads, [&](Index k) {
      const Functional& functional = written[first + k].functional;
      // A sum of the root's columns may cancel, and the factor may have more digits.
      columns.col(k) = functional.size() == 1
                           ? whitened(covariance.root, functional)
                           : whitened_by(*optimum.solver->gram_factor(), functional);
    });
    const Eigen::MatrixXd scaled = covariance.middle_times(columns, threads);
    for (Index k = 0; k < columns.cols(); ++k) {
      const double variance = columns.col(k).dot(scaled.col(k));
      errors[first + k] = std::ldexp(std::sqrt(definite ? std::max(variance, 0.0) : variance),
                                     written[first + k].exponent);
    }
  }
  return errors;
}

void describe_coefficients(const Optimum& optimum, const Covariance& covariance, Fit& fit) {
  const std::vector<double> errors = standard_errors(optimum, covariance);
  const double critical = covariance.critical_value(0.95);
  fit.inference.resize(errors.size());
  std::vector<int> undetermined(errors.size());
  for (const Index j : optimum.solver->undetermined) undetermined[j] = 1;
  undetermined =
      as_written(std::move(undetermined), optimum.objective->problem.design.recipe.get());
  Index negative = 0;
  for (Index j = 0; j < std::ssize(errors); ++j) {
    if (undetermined[j] > 0) continue;
    const double coefficient = fit.coefficients[j];
    const double margin = critical * errors[j];
    negative += std::isnan(errors[j]) && !fit.clusters.empty() ? 1 : 0;
    if (!std::isfinite(std::abs(coefficient) + margin)) continue;
    Inference& result = fit.inference[j].emplace();
    result = {errors[j], {}, {}, coefficient - margin, coefficient + margin};
    if (const double statistic = coefficient / errors[j]; std::isfinite(statistic)) {
      result.statistic = statistic;
      result.p_value = covariance.p_value(statistic);
    }
  }
  if (negative == 0) return;
  fit.warnings.push_back(fmt::format(
      "two-way clustering gives {} of the terms a negative variance, and so no standard "
      "error; cluster in one way",
      negative));
}

/// Returns the overall F, that the fit is no better than a constant.
std::vector<Metric> test_terms(const Optimum& optimum, const Covariance& covariance,
                               std::span<const double> constant, Fit& fit) {
  const Problem& problem = optimum.objective->problem;
  const WaldTests wald(optimum, covariance);
  for (TermSet& set : term_sets(problem.design))
    fit.term_tests.push_back(wald.test(std::move(set.name), std::move(set.terms)));
  if (!problem.family.of_residual) return {};
  const Basis& basis = optimum.objective->basis;
  std::vector<Index> slopes(basis.size() - basis.first_slope());
  std::iota(slopes.begin(), slopes.end(), basis.first_slope());
  const TermTest all = wald.test("", std::move(slopes), constant);
  if (all.df == 0) return {};
  return {
      {"f", all.statistic}, {"df_model", static_cast<double>(all.df)}, {"f_p_value", all.p_value}};
}

void warn_of_overdispersion(const Goodness& goodness, Fit& fit) {
  constexpr double kFarOverOne = 1.5;
  constexpr double kChance = 0.001;
  if (!(goodness.dispersion > kFarOverOne && std::isfinite(goodness.dispersion))) return;
  const boost::math::chi_squared distribution(goodness.freedom);
  if (goodness.dispersion * goodness.freedom < quantile(distribution, 1 - kChance)) return;
  fit.warnings.push_back(fmt::format(
      "the dispersion is {:.3g}, where {} loss takes it to be 1, so the standard errors are about "
      "{:.2g} times too small; use {}",
      goodness.dispersion, name_of(fit.options.loss), std::sqrt(goodness.dispersion),
      spelt(Option::errors, "hc3")));
}

std::optional<double> degrees_of_freedom(const Problem& problem, const Goodness& goodness) {
  const std::vector<Clustering>& ways = problem.design.clusterings;
  const Recipe* recipe = problem.design.recipe.get();
  const bool like_fixest = recipe != nullptr && !recipe->absorbed.empty();
  if (!ways.empty() && (!like_fixest || problem.family.dispersion == Dispersion::estimated))
    return static_cast<double>(std::ranges::min(ways, {}, &Clustering::count).count - 1);
  if (problem.family.dispersion == Dispersion::estimated) return goodness.freedom;
  return std::nullopt;
}

}  // namespace

std::vector<Metric> infer(const Optimum& optimum, std::span<const double> constant, Fit& fit) {
  const Objective& objective = *optimum.objective;
  const Problem& problem = objective.problem;
  const std::vector<Clustering>& ways = problem.design.clusterings;
  if (!ways.empty() && problem.options.errors == Errors::hc3) {
    throw InputError(fmt::format("give {} or {}, not both: clustered errors have Stata's factor",
                                 Option::cluster, spelt(Option::errors, "hc3")));
  }
  problem.data.verifier().pin();
  const Point point{objective.basis, optimum.coefficients, objective.loss,
                    optimum.iterate.arithmetic};
  const Goodness goodness = goodness_of(optimum, point, !constant.empty());
  std::vector<Metric> metrics = likelihood_metrics(optimum, goodness);

  // Eliminated levels get no errors of their own, but count in the other terms'.
  std::optional<BorderOptimum> border;
  if (optimum.solver->elimination() != nullptr) border.emplace(optimum);
  const Optimum& reported = border ? border->optimum() : optimum;
  const Problem& counted = reported.objective->problem;
  const Factor* factor = reported.solver->gram_factor();
  if (factor == nullptr && problem.skips_gram())
    fit.warnings.emplace_back(
        "there are no standard errors: the terms are too many for a Gram matrix");
  const bool estimated = problem.family.dispersion == Dispersion::estimated;
  const bool robust = problem.options.errors != Errors::classical || !ways.empty();
  if (factor == nullptr || reported.solver->rank == 0 ||
      ((estimated || robust) && goodness.freedom <= 0))
    return metrics;

  const auto covariance = std::make_shared<Covariance>(
      Covariance{.root = inverse_root(*factor, counted.size(), problem.threads()),
                 .dispersion = estimated ? goodness.dispersion : 1,
                 .degrees_of_freedom = degrees_of_freedom(counted, goodness)});
  if (robust && !(estimated && goodness.deviance == 0)) {
    Sandwich sandwich = border ? border->sandwich(point, covariance->root)
                               : make_sandwich(optimum, point, covariance->root);
    covariance->middle = std::move(sandwich.middle);
    if (sandwich.exact_rows > 0) {
      fit.warnings.push_back(fmt::format(
          "HC3 leaves out the rows of leverage 1, such as a level's only row ({} here), so the "
          "errors of the terms that rest on them are too small",
          sandwich.exact_rows));
    }
  } else if (!estimated && std::ranges::contains(metrics, "dispersion", &Metric::name) &&
             !estimates_shape(problem.options)) {
    warn_of_overdispersion(goodness, fit);
  }

  fit.clusters.assign_range(counted.design.clusterings | std::views::take(2));
  fit.degrees_of_freedom = covariance->degrees_of_freedom;
  const auto after_freedom = std::ranges::find(metrics, "df_residual", &Metric::name) + 1;
  if (border) {
    Fit part = border->part_of(fit);
    describe_coefficients(reported, *covariance, part);
    test_terms(reported, *covariance, {}, part);
    border->merge(std::move(part), fit);
    if (const std::optional<double> within = border->within_r2(covariance->root))
      metrics.insert(metrics.begin(), {"within_r2", within});
  } else {
    describe_coefficients(optimum, *covariance, fit);
    metrics.insert_range(after_freedom, test_terms(optimum, *covariance, constant, fit));
  }
  const bool has_all_terms = counted.size() == problem.size() - problem.design.absorbed_terms;
  if (has_all_terms && covariance->root.allFinite() && covariance->middle.allFinite())
    fit.model.covariance = covariance;
  return metrics;
}

}  // namespace talweg
