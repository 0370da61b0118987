#include "core/solve/directions/clear_dependence.hpp"

namespace talweg {
namespace {

/// Refines `vector` on the rows. Returns true if the terms times it come to at most `negligible`.
bool confirm(const Objective& objective, const Factor& factor, double negligible,
             ExtendedVector& vector) {
  constexpr int kMaxPasses = 3;
  for (int pass = 0; pass < kMaxPasses; ++pass) {
    for (DoubleDouble& entry : vector) entry.lo = 0;
    const Sums product = objective.problem.data.hessian_product({objective.basis, {}, {}}, vector);
    add_scaled(vector, -1, factor.solve(product.gradient));
    // The margin leaves a close call to the double-double matrix.
    if (std::sqrt(2 * product.totals.loss) <= negligible / 4) return true;
  }
  return false;
}

}  // namespace

std::optional<Dependence> find_clear_dependence(const Objective& objective,
                                                std::span<const double> gram,
                                                std::span<const double> negligible) {
  constexpr double kSuspect = 1e-5;  // Of a term's norm. The matrix's rounding shows near 1e-7.
  constexpr double kMaxCondition = 1e6;
  const Index size = objective.size();
  std::vector<double> suspect(size);
  for (Index j = 0; j < size; ++j) suspect[j] = kSuspect * std::sqrt(gram[j * size + j]);
  Dependence found{
      std::make_unique<PivotedFactor>(to_extended(gram), suspect, objective.basis.first_slope(),
                                      objective.problem.threads()),
      {}};
  const Index dependent = size - found.factor->rank();
  if (dependent == 0 || 2 * dependent > size || found.factor->condition() > kMaxCondition)
    return std::nullopt;
  found.null_vectors = found.factor->null_vectors();
  for (Index k = 0; k < dependent; ++k) {
    const Index term = found.factor->dependent_term(k);
    if (gram[term * size + term] > 0 &&
        !confirm(objective, *found.factor, negligible[term], found.null_vectors[k]))
      return std::nullopt;
  }
  return found;
}

}  // namespace talweg
