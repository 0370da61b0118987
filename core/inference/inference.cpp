#include "core/inference/inference.hpp"

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>

namespace talweg {
namespace {

using Functional = std::vector<SparseColumns::Entry>;

/// For each monomial coefficient, the combination of weights that gives it.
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
  return std::ldexp(noise * std::sqrt(factor.inverse_form(a)), exponent + size);
}

}  // namespace

std::vector<std::optional<Inference>> infer(const Problem& problem, const Optimum& optimum,
                                            std::span<const double> coefficients) {
  const Factor* factor = optimum.model->gram_factor();
  const auto freedom = static_cast<double>(problem.used_rows - optimum.model->rank);
  // Only squared loss has a noise to estimate.
  const bool squared = optimum.loss.kind == Loss::squared;
  if (factor == nullptr || (squared && freedom <= 0)) return {};
  const Frame& frame = *optimum.frame;
  const double noise = squared ? std::sqrt(2 * optimum.totals.loss / freedom) : 1;
  const int target_exponent = std::ilogb(frame.basis.target_scale);

  std::vector<Functional> functionals = coefficient_functionals(frame.coordinates.expansions());
  std::vector<double> errors(problem.size());
#pragma omp parallel for schedule(dynamic) \
    num_threads(problem.host().threads()) if (problem.size() > 200)
  for (Index j = 0; j < problem.size(); ++j) {
    errors[j] =
        spread_of(*factor, functionals[j], noise, frame.coordinates.exponent(j) - target_exponent);
  }

  const boost::math::students_t distribution(squared ? freedom : HUGE_VAL);
  const double critical = boost::math::quantile(distribution, 0.975);
  std::vector<std::optional<Inference>> inference(problem.size());
  for (Index j = 0; j < problem.size(); ++j) {
    const double margin = critical * errors[j];
    if (std::ranges::binary_search(optimum.model->undetermined, j) ||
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
