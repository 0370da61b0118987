#include "core/solve/directions/clear_dependence.hpp"

namespace talweg {
namespace {

/// Refines `vector` on the rows. Returns true if the terms times it come to at most `negligible`.
bool confirm(const Problem& problem, const Basis& basis, const Factor& factor, double negligible,
             ExtendedVector& vector) {
  constexpr int kMostPasses = 3;
  const Basis unshifted{basis.terms};
  for (int pass = 0; pass < kMostPasses; ++pass) {
    for (DoubleDouble& entry : vector) entry.lo = 0;
    const Audit audit = problem.add_up(basis.size(), [&](const RowBlock& block) {
      return problem.host().audit({block.columns, {}, block.weights}, unshifted, {}, vector,
                                  Arithmetic::float64, {});
    });
    problem.host().add_scaled(vector.data(), to_extended(-1.0), factor.solve(audit.gradient).data(),
                              basis.size());
    // The margin leaves a close call to the double-double matrix.
    if (std::sqrt(2 * audit.totals.loss) <= negligible / 4) return true;
  }
  return false;
}

}  // namespace

std::optional<Dependence> find_clear_dependence(const Problem& problem, const Basis& basis,
                                                std::span<const double> gram,
                                                std::span<const double> negligible) {
  constexpr double kSuspect = 1e-5;  // Of a term's norm. The matrix's rounding shows near 1e-7.
  constexpr double kMostCondition = 1e6;
  const Index size = basis.size();
  std::vector<double> suspect(size);
  for (Index j = 0; j < size; ++j) suspect[j] = kSuspect * std::sqrt(gram[j * size + j]);
  Dependence found{std::make_unique<PivotedFactor>(problem.host(), to_extended(gram), suspect,
                                                   basis.first_slope()),
                   {}};
  const Index dependent = size - found.factor->rank();
  if (dependent == 0 || 2 * dependent > size || found.factor->condition() > kMostCondition)
    return std::nullopt;
  found.null_vectors = found.factor->null_vectors();
  for (Index k = 0; k < dependent; ++k) {
    const Index term = found.factor->dependent_term(k);
    if (gram[term * size + term] > 0 &&
        !confirm(problem, basis, *found.factor, negligible[term], found.null_vectors[k]))
      return std::nullopt;
  }
  return found;
}

}  // namespace talweg
