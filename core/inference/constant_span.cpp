#include "core/inference/constant_span.hpp"

#include <numeric>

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

/// Of many columns, only those of one sign are tried, as levels, shares and ones are. Trying them
/// all would take as long as the fit.
std::vector<Index> candidate_terms(const Problem& problem, const Basis& basis) {
  constexpr Index kAllTried = 64;
  constexpr Index kSample = 16;
  std::vector<Index> terms(basis.size());
  std::ranges::iota(terms, 0);
  if (basis.size() <= kAllTried || !basis.linear()) return terms;
  const SampledRows sample = problem.data.sample(kSample, terms);
  std::erase_if(terms, [&](Index j) {
    Range range;
    for (Index row = 0; row < sample.rows(); ++row)
      range += {sample.value(row, j), sample.value(row, j)};
    return range.min < 0 && range.max > 0;
  });
  return terms;
}

}  // namespace

std::vector<double> constant_combination(const Optimum& optimum) {
  constexpr Index kCheapTerms = 400;
  const Basis& basis = optimum.objective->basis;
  const Problem& problem = optimum.objective->problem;
  if (!basis.intercept() && problem.wide()) return {};
  std::vector<double> combination(basis.size());
  if (basis.intercept()) {
    combination[0] = 1;
    return combination;
  }
  const std::vector<Index> tried = candidate_terms(problem, basis);
  const bool factorised = optimum.solver && optimum.solver->gram_factor() != nullptr;
  if (tried.empty() || (std::ssize(tried) > kCheapTerms && !factorised)) return {};
  Basis part;
  for (const Index j : tried) part.terms.push_back(basis.terms[j]);

  // A few rows rule most designs out.
  const Index few = part.size() + 32;
  if (!problem.design.stream && problem.rows > 2 * few) {
    Selection spread{std::vector<Index>(few)};
    for (Index k = 0; k < few; ++k) spread.rows[k] = k * (problem.rows / few);
    Dataset sample(problem.data, std::move(spread), false);
    if (fit_to_one(sample, part, problem.threads()).empty()) return {};
  }
  problem.data.verifier().pin();
  const std::vector<double> found = fit_to_one(problem.data, part, problem.threads());
  if (found.empty()) return {};
  for (std::size_t k = 0; k < tried.size(); ++k) combination[tried[k]] = found[k];
  return combination;
}

}  // namespace talweg
