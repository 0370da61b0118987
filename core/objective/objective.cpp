#include "core/objective/objective.hpp"

#include "core/base/option.hpp"

namespace talweg {

std::vector<Index> Objective::varying_terms() const {
  std::vector<Index> varying;
  for (Index j = basis.first_slope(); j < size(); ++j) {
    if (!terms[j].constant) varying.push_back(j);
  }
  return varying;
}

double Objective::penalty_at(const ExtendedVector& coefficients) const {
  if (!problem.penalty.active()) return 0;
  const TermPenalty standard = standard_penalty();
  double sum = 0;
  for (Index j = basis.first_slope(); j < size(); ++j) {
    if (coefficients[j].hi != 0) sum += standard.value(coefficients[j].hi * terms[j].scale);
  }
  return sum;
}

double Objective::ridge(Index j) const {
  const double ridge = problem.penalty.lambda * problem.divisor() * terms[j].scale * terms[j].scale;
  if (!std::isfinite(ridge)) throw penalty_overflow(j);
  return ridge;
}

InputError Objective::penalty_overflow(Index j) const {
  return InputError{fmt::format("the penalty on {} overflows; rescale its columns or lower {}",
                                problem.design.term_names[j], Option::lambda)};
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
