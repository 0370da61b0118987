#include "core/inference/inference.hpp"

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>

namespace talweg {
namespace {

using Functional = std::vector<SparseColumns::Entry>;

/// For each monomial coefficient, the combination of the basis's coefficients that gives it.
std::vector<Functional> coefficient_functionals(const SparseColumns& expansions) {
  std::vector<Functional> functionals(expansions.size());
  for (Index j = 0; j < expansions.size(); ++j) {
    for (const auto& entry : expansions.column(j))
      functionals[entry.row].push_back({j, entry.value});
  }
  return functionals;
}

/// √(aᵀ H⁻¹ a) × 2^exponent, with no overflow on the way.
double spread_of(const Factor& factor, Functional& a, double noise, int exponent) {
  double largest = 0;
  for (const auto& entry : a) largest = std::max(largest, std::abs(entry.value.hi));
  const int size = std::ilogb(largest);
  for (auto& entry : a) entry.value = times_power_of_two(entry.value, -size);
  double squares = 0;
  for (const double entry : factor.whiten(a)) squares += entry * entry;
  return std::ldexp(noise * std::sqrt(squares), exponent + size);
}

}  // namespace

std::vector<std::optional<Inference>> infer(const Optimum& optimum,
                                            std::span<const double> coefficients) {
  const Objective& objective = *optimum.objective;
  const Problem& problem = objective.problem;
  const Factor* factor = optimum.solver->gram_factor();
  const double freedom = problem.observations - static_cast<double>(optimum.solver->rank);
  const bool estimated = problem.family.dispersion == Dispersion::estimated;
  if (factor == nullptr || (estimated && freedom <= 0)) return {};

  const double noise = estimated ? std::sqrt(2 * optimum.iterate.sums.totals.loss / freedom) : 1;
  const int target_exponent = std::ilogb(objective.basis.target_scale);

  std::vector<Functional> functionals = coefficient_functionals(objective.coordinates.expansions());
  std::vector<double> errors(problem.size());
#pragma omp parallel for schedule(dynamic) num_threads(problem.threads()) if (problem.size() > 200)
  for (Index j = 0; j < problem.size(); ++j) {
    errors[j] = spread_of(*factor, functionals[j], noise,
                          objective.coordinates.exponent(j) - target_exponent);
  }

  const boost::math::students_t distribution(estimated ? freedom : HUGE_VAL);
  const double critical = boost::math::quantile(distribution, 0.975);
  std::vector<std::optional<Inference>> inference(problem.size());
  for (Index j = 0; j < problem.size(); ++j) {
    const double margin = critical * errors[j];
    if (std::ranges::binary_search(optimum.solver->undetermined, j) ||
        !std::isfinite(std::abs(coefficients[j]) + margin)) {
      continue;
    }
    Inference& result = inference[j].emplace();
    result = {errors[j], {}, {}, coefficients[j] - margin, coefficients[j] + margin};
    if (const double statistic = coefficients[j] / errors[j]; std::isfinite(statistic)) {
      result.statistic = statistic;
      result.p_value = 2 * boost::math::cdf(distribution, -std::abs(statistic));
    }
  }
  return inference;
}

}  // namespace talweg
