#include "core/inference/constant_span.hpp"

#include "core/solve/directions/dense_factor.hpp"
#include "talweg/backend/host_maths.hpp"

namespace talweg {
namespace {

/// Fits 1 to the terms by least squares. Empty unless that fit is exact.
std::vector<double> fit_to_one(Dataset& data, const Basis& basis, int threads) {
  constexpr double kRidge = 1e-12;      // Lets dependent terms through the factorisation.
  constexpr double kMaxMisfit = 1e-10;  // The mean square that it and rounding can leave.
  Basis extended{{Term{}}};
  for (Term term : basis.terms) {
    if (term.parent != kNone) ++term.parent;
    extended.terms.push_back(term);
  }
  const Sums sums = data.evaluate({extended, {}, {}}, {SecondOrder::gram});
  const Index size = basis.size();
  std::vector<double> gram(size * size);
  ExtendedVector moments(size);
  for (Index j = 0; j < size; ++j) {
    const double* column = &sums.gram[(j + 1) * (size + 1)];
    moments[j] = to_extended(column[0]);
    std::copy_n(column + 1, size, &gram[j * size]);
    gram[j * size + j] *= 1 + kRidge;
  }
  const std::unique_ptr<Factor> factor = dense_factor(std::move(gram), size, threads);
  if (!factor) return {};
  const ExtendedVector found = factor->solve(moments);
  const bool exact = dot(found, moments).hi >= (1 - kMaxMisfit) * sums.gram[0];
  return exact ? to_double(found) : std::vector<double>();
}

}  // namespace

std::vector<double> constant_combination(const Optimum& optimum) {
  constexpr Index kCheapTerms = 400;
  const Basis& basis = optimum.objective->basis;
  const Problem& problem = optimum.objective->problem;
  if (basis.intercept()) {
    std::vector<double> first(basis.size());
    first[0] = 1;
    return first;
  }
  const bool factorised = optimum.solver && optimum.solver->gram_factor() != nullptr;
  if (basis.size() > kCheapTerms && !factorised) return {};

  // A few rows rule most designs out.
  const Index few = 2 * basis.size() + 32;
  if (!problem.design.stream && problem.rows > 8 * few) {
    Selection spread{std::vector<Index>(few)};
    for (Index k = 0; k < few; ++k) spread.rows[k] = k * (problem.rows / few);
    Dataset sample(problem.data, std::move(spread), false);
    if (fit_to_one(sample, basis, problem.threads()).empty()) return {};
  }
  problem.data.verifier().pin();
  return fit_to_one(problem.data, basis, problem.threads());
}

}  // namespace talweg
