#include "core/objective/objective.hpp"

#include "core/base/option.hpp"
#include "core/objective/stacking.hpp"

namespace talweg {

std::vector<Index> Objective::varying_terms() const {
  std::vector<Index> varying;
  for (Index j = basis.first_slope(); j < size(); ++j) {
    if (!terms[j].constant && !terms[j].fixed) varying.push_back(j);
  }
  return varying;
}

std::pair<double, double> Objective::bounds(Index j) const {
  const Penalty& penalty = problem.penalty;
  if (!penalty.bounded(j) || terms[j].fixed) return {-HUGE_VAL, HUGE_VAL};
  const double shift = j < basis.first_slope() ? basis.target_shift : 0;
  const int exponent = std::ilogb(basis.target_scale) - coordinates.exponent(j);
  return {std::ldexp(penalty.lower[j] - shift, exponent),
          std::ldexp(penalty.upper[j] - shift, exponent)};
}

bool Objective::clamp(ExtendedVector& coefficients) const {
  bool moved = false;
  // The intercept is last, since it depends on the slopes.
  for (Index j = size() - 1; j >= 0; --j) {
    if (!problem.penalty.bounded(j)) continue;
    const auto [lower, upper] = bounds(j);
    if (lower == HUGE_VAL || upper == -HUGE_VAL) {
      throw InputError(fmt::format("the bound on {} overflows; rescale its columns or the target",
                                   coefficient_name(problem.design, j)));
    }
    const DoubleDouble value =
        j < basis.first_slope() ? coordinates.in_monomials(coefficients)[0] : coefficients[j];
    if (value.hi >= lower && value.hi <= upper) continue;
    coefficients[j] = coefficients[j] - value + to_extended(std::clamp(value.hi, lower, upper));
    moved = true;
  }
  return moved;
}

TermPenalty Objective::term_penalty(Index j, double norm) const {
  const bool spared = j < basis.first_slope() || (terms[j].constant && problem.options.standardize);
  TermPenalty own =
      standard_penalty().on_multiple(terms[j].scale / norm, spared ? 0 : problem.penalty.factor(j));
  if (!std::isfinite(own.l1 + own.lp)) throw penalty_overflow(j);
  const auto [lower, upper] = bounds(j);
  own.lower = lower * norm;
  own.upper = upper * norm;
  return own;
}

double Objective::penalty_at(const ExtendedVector& coefficients) const {
  if (problem.penalty.lambda == 0) return 0;
  const TermPenalty standard = standard_penalty();
  double sum = 0;
  for (Index j = basis.first_slope(); j < size(); ++j) {
    // A bound can keep a constant term's coefficient from 0, but its SD is still 0.
    if (coefficients[j].hi == 0 || (terms[j].constant && problem.options.standardize)) continue;
    sum += problem.penalty.factor(j) * standard.value(coefficients[j].hi * terms[j].scale);
  }
  return sum;
}

double Objective::ridge(Index j) const {
  const double ridge = problem.penalty.lambda * problem.penalty.factor(j) * problem.divisor() *
                       terms[j].scale * terms[j].scale;
  if (!std::isfinite(ridge)) throw penalty_overflow(j);
  return ridge;
}

InputError Objective::penalty_overflow(Index j) const {
  return InputError{fmt::format("the penalty on {} overflows; rescale its columns or lower {}",
                                coefficient_name(problem.design, j), Option::lambda)};
}

StandardisedTerms::StandardisedTerms(const Objective& objective, std::vector<double> means,
                                     std::vector<double> factors)
    : basis(objective.coordinates.trivial()
                ? objective.basis
                : objective.coordinates.monomial_basis(objective.basis)),
      scaling{std::move(means), std::move(factors)} {
  for (Index j = 0; j < basis.size() && !objective.coordinates.trivial(); ++j)
    scaling.centres[j] += objective.coordinates.constant_part(j);
}

StandardisedTerms::StandardisedTerms(const Objective& objective)
    : StandardisedTerms(objective, std::vector<double>(objective.size()),
                        std::vector<double>(objective.size())) {
  for (const Index j : objective.varying_terms()) {
    scaling.centres[j] += objective.terms[j].mean;
    scaling.factors[j] = 1 / objective.terms[j].scale;
  }
}

}  // namespace talweg
