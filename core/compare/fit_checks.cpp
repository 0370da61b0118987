#include "core/compare/fit_checks.hpp"

#include "core/base/if_finite.hpp"
#include "core/base/option.hpp"
#include "core/formula/recipe.hpp"
#include "core/model/scorer.hpp"
#include "core/objective/family.hpp"

namespace talweg {
namespace {

/// The largest difference in what scale() learnt, in deviations.
double scale_difference(const Model& a, const Model& b) {
  double largest = 0;
  if (!a.recipe || !b.recipe) return largest;
  for (const auto& [name, scale] : a.recipe->scales) {
    const auto other = b.recipe->scales.find(name);
    if (other == b.recipe->scales.end()) return HUGE_VAL;
    largest = std::max({largest,
                        std::abs(scale.mean - other->second.mean) /
                            (std::abs(scale.deviation) + 1e-3 * std::abs(scale.mean)),
                        std::abs(other->second.deviation / scale.deviation - 1)});
  }
  return largest;
}

}  // namespace

double relative_distance(std::span<const double> a, std::span<const double> b) {
  double difference = 0;
  double size = 0;
  for (std::size_t j = 0; j < a.size(); ++j) {
    difference = std::hypot(difference, a[j] - b[j]);
    size = std::hypot(size, b[j]);
  }
  return difference == 0 ? 0 : std::isnan(difference / size) ? HUGE_VAL : difference / size;
}

std::vector<Check> compare_fits(const Problem& problem, const ExactObjective& exact, const Fit& a,
                                const Fit& b) {
  const bool same_terms = a.terms == b.terms && a.model.column_names == b.model.column_names &&
                          a.model.labels.names == b.model.labels.names;
  std::vector<Check> checks{
      {"terms, labels and scales", same_terms ? scale_difference(a.model, b.model) : HUGE_VAL,
       1e-12, "rounding of means"},
      {"rows", std::abs(static_cast<double>(a.rows - b.rows)), 0.5, "they are counted"}};
  if (!same_terms) return checks;

  const bool plain = problem.options.method == Method::plain;
  const double gathered = plain ? std::sqrt(static_cast<double>(a.steps)) : 0;
  const double tolerance =
      1e-9 + 100 * problem.options.tol + 64 * kEpsilon * exact.reach(a.model) * (1 + gathered);
  const std::string source = plain ? "float64 rounding, gathered over the steps"
                                   : "a gap of " + spelt(Option::tol) + ", and float64 weights";
  const int threads = problem.threads();
  std::vector<double> apart = margins_of(a.model, problem.design.rows, threads);
  const std::vector<double> others = margins_of(b.model, problem.design.rows, threads);
  // Equally good quantile fits can predict differently, but not with another loss.
  const bool corner = problem.family.has_corner;
  for (std::size_t i = 0; i < apart.size(); ++i) {
    const auto loss_at = [&](double margin) {
      return problem.family.deviance(margin, problem.design.rows.target[i], problem.loss);
    };
    apart[i] = corner ? loss_at(apart[i]) - loss_at(others[i]) : apart[i] - others[i];
  }
  std::vector<double> weights;
  weights.reserve(problem.design.rows.weights.empty() ? 0 : apart.size());
  for (const double weight : problem.design.rows.weights)
    weights.insert(weights.end(), problem.design.margins(), weight);
  const Moments moments = Moments::of(apart, weights);
  const Loss loss = problem.options.loss;
  const double unit = family_of(loss).of_residual ? exact.spread() : 1;
  checks.push_back(
      {"predictions",
       if_finite(std::hypot(moments.average(), corner ? 0 : moments.deviation()) / unit)
           .value_or(HUGE_VAL),
       tolerance, source});
  if (plain)
    checks.push_back(
        {"coefficients", relative_distance(a.coefficients, b.coefficients), tolerance, source});
  if (a.objective && b.objective) {
    const double size = std::abs(*a.objective) + 1e-3 * unit * (corner ? 1 : unit) *
                                                     problem.total_weight / problem.divisor();
    checks.push_back(
        {"objective", std::abs(*a.objective - *b.objective) / size, tolerance, source});
  }
  return checks;
}

}  // namespace talweg
