#include <algorithm>
#include <numeric>

#include <utility>
#include "core/base/rounding.hpp"
#include "core/solve/directions/dense_factor.hpp"
#include "core/solve/directions/slope_hessian.hpp"
#include "talweg/backend/host_maths.hpp"

namespace talweg {
namespace {

class StoredHessian final : public SlopeHessian {
 public:
  /// `gram` is by the solver's coefficients, and has `size` columns. Term k is column `places[k]`
  /// of it.
  template <class Number>
  StoredHessian(const Objective& objective, const std::vector<Number>& gram, Index size,
                std::vector<Index> slopes, std::span<const Index> places)
      : threads_(objective.problem.threads()), matrix_(slopes.size() * slopes.size()) {
    terms = std::move(slopes);
    intercept_curvature = objective.basis.intercept() ? to_double(gram[0]) : 0;
    std::vector<Number> shares;
    for (const Index place : places) {
      shares.push_back(intercept_curvature > 0 ? gram[place * size] / gram[0] : Number{});
      const Number& diagonal = gram[place * size + place];
      const double centred = to_double(diagonal - shares.back() * gram[place * size]);
      const double rounding =
          (std::is_same_v<Number, double> ? kEpsilon : kExtendedEpsilon) * to_double(diagonal);
      means.push_back(to_double(shares.back()));
      norms.push_back(std::sqrt(std::max({centred, rounding, 1e-300})));
    }
    const Index count = this->size();
    for (Index j = 0; j < count; ++j) {
      const Number* from = &gram[places[j] * size];
      for (Index i = 0; i < count; ++i)
        matrix_[j * count + i] =
            to_double(from[places[i]] - shares[i] * from[0]) / (norms[i] * norms[j]);
      matrix_[j * count + j] = 1;
    }
  }

  Vector times(const Vector& vector) override {
    Vector product(size());
    for (Index j = 0; j < size(); ++j) {
      if (vector[j] != 0) add_scaled(product.data(), vector[j], column(j), size());
    }
    return product;
  }

  const double* column(Index j) const override { return &matrix_[j * size()]; }

  std::optional<double> solve(std::span<const Index> active, const Vector& shift,
                              Vector& right) override {
    const Index count = std::ssize(active);
    const Factor* factor = factor_for(active, shift, [&] {
      Vector part(count * count);
      for (Index j = 0; j < count; ++j) {
        const double* from = column(active[j]);
        for (Index i = 0; i <= j; ++i) part[j * count + i] = from[active[i]];
        part[j * count + j] += shift[j];
      }
      return dense_factor(std::move(part), count, threads_);
    });
    if (!factor) return std::nullopt;
    right = to_double(factor->solve(to_extended(right)));
    return factor->condition();
  }

 private:
  int threads_;
  Vector matrix_;
};

/// The basis terms that some of the solver's slopes are made of, and their factors.
struct SubBasis {
  SubBasis(const Objective& objective, std::span<const Index> terms)
      : places(objective.basis.size(), kNone) {
    const Basis& whole = objective.basis;
    std::vector<bool> needed(whole.size());
    for (Index j = 0; j < whole.size(); ++j) needed[j] = whole.terms[j].column == kNone;
    for (const Index j : terms) {
      for (const auto& entry : objective.coordinates.solver_column(j)) {
        for (Index k = entry.row; k != kNone; k = whole.terms[k].parent) needed[k] = true;
      }
    }
    basis = {{}, whole.target_shift, whole.target_scale};
    for (Index j = 0; j < whole.size(); ++j) {
      if (!needed[j]) continue;
      places[j] = basis.size();
      Term& term = basis.terms.emplace_back(whole.terms[j]);
      if (term.parent != kNone) term.parent = places[term.parent];
      if (whole.stacked()) basis.labels.push_back(whole.labels[j]);
    }
  }

  Basis basis;
  std::vector<Index> places;  ///< Of each term of the whole basis.
};

}  // namespace

std::unique_ptr<SlopeHessian> stored_hessian(const Objective& objective, Vector gram) {
  const std::vector<Index> terms = objective.varying_terms();
  return std::make_unique<StoredHessian>(objective,
                                         objective.coordinates.solver_gram(std::move(gram)),
                                         objective.size(), terms, terms);
}

std::unique_ptr<SlopeHessian> partial_hessian(const Objective& objective, const Iterate& iterate,
                                              std::vector<Index> terms, Arithmetic arithmetic) {
  const SubBasis part(objective, terms);
  const Index size = part.basis.size();
  ExtendedVector coefficients(size);
  for (std::size_t j = 0; j < iterate.in_basis.size(); ++j) {
    if (part.places[j] != kNone) coefficients[part.places[j]] = iterate.in_basis[j];
  }
  Sums sums;
  if (size > 0) {
    sums = objective.problem.data.evaluate(
        {part.basis, coefficients, objective.loss, std::max(arithmetic, Arithmetic::float64)},
        {SecondOrder::gram, arithmetic});
  }

  std::vector<Index> columns = terms;
  if (objective.basis.intercept()) columns.insert(columns.begin(), 0);
  std::vector<Index> places(terms.size());
  std::iota(places.begin(), places.end(), objective.basis.first_slope());
  const auto from = [&](auto& gram) -> std::unique_ptr<SlopeHessian> {
    if (!objective.coordinates.trivial())
      gram = objective.coordinates.solver_gram(gram, size, columns, part.places);
    return std::make_unique<StoredHessian>(objective, gram, std::ssize(columns), std::move(terms),
                                           places);
  };
  return sums.gram.empty() ? from(sums.extended_gram) : from(sums.gram);
}

}  // namespace talweg
