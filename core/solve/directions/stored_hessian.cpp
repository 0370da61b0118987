#include <algorithm>
#include <numeric>

#include "core/dataset/loaded_rows.hpp"
#include "core/solve/directions/dense_factor.hpp"
#include "core/solve/directions/slope_hessian.hpp"

namespace talweg {
namespace {

class StoredHessian final : public SlopeHessian {
 public:
  /// `gram` is by the state, and has `size` columns. Term k is column `places[k]` of it.
  template <class Number>
  StoredHessian(HostBackend& host, const std::vector<Number>& gram, Index size, bool intercept,
                std::vector<Index> slopes, std::span<const Index> places)
      : host_(host), matrix_(slopes.size() * slopes.size()) {
    terms = std::move(slopes);
    intercept_curvature = intercept ? to_double(gram[0]) : 0;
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
      if (vector[j] != 0) host_.add_scaled(product.data(), vector[j], column(j), size());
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
      return dense_factor(host_, std::move(part), count);
    });
    if (!factor) return std::nullopt;
    right = to_double(factor->solve(to_extended(right)));
    return factor->condition();
  }

 private:
  HostBackend& host_;
  Vector matrix_;
};

/// The basis terms that some slopes of the state are made of, and their factors.
struct SubBasis {
  SubBasis(const Frame& frame, std::span<const Index> terms) : places(frame.basis.size(), kNone) {
    const Basis& whole = frame.basis;
    std::vector<bool> needed(whole.size());
    needed[0] = whole.intercept();
    for (const Index j : terms) {
      for (const auto& entry : frame.coordinates.state_column(j)) {
        for (Index k = entry.row; k != kNone; k = whole.terms[k].parent) needed[k] = true;
      }
    }
    basis = {{}, whole.target_shift, whole.target_scale};
    for (Index j = 0; j < whole.size(); ++j) {
      if (!needed[j]) continue;
      places[j] = basis.size();
      Term& term = basis.terms.emplace_back(whole.terms[j]);
      if (term.parent != kNone) term.parent = places[term.parent];
    }
  }

  Basis basis;
  std::vector<Index> places;  ///< Of each term of the whole basis.
};

}  // namespace

std::vector<Index> varying_terms(const Frame& frame) {
  std::vector<Index> terms;
  for (Index j = frame.basis.first_slope(); j < frame.basis.size(); ++j) {
    if (!frame.statistics.terms[j].constant) terms.push_back(j);
  }
  return terms;
}

template <class Number>
std::unique_ptr<SlopeHessian> stored_hessian(const Problem& problem, const Frame& frame,
                                             std::vector<Number> gram) {
  const std::vector<Index> terms = varying_terms(frame);
  return std::make_unique<StoredHessian>(problem.host(),
                                         frame.coordinates.state_gram(std::move(gram)),
                                         frame.basis.size(), frame.basis.intercept(), terms, terms);
}

template std::unique_ptr<SlopeHessian> stored_hessian(const Problem&, const Frame&, Vector);
template std::unique_ptr<SlopeHessian> stored_hessian(const Problem&, const Frame&, ExtendedVector);

std::unique_ptr<SlopeHessian> partial_hessian(const Problem& problem, const Frame& frame,
                                              LossFunction loss, const ExtendedVector& state,
                                              std::vector<Index> terms, Gram kind) {
  const SubBasis part(frame, terms);
  const Index size = part.basis.size();
  Vector weights(size);
  if (loss.kind != Loss::squared) {
    const ExtendedVector all = frame.coordinates.weights(state);
    for (std::size_t j = 0; j < all.size(); ++j) {
      if (part.places[j] != kNone) weights[part.places[j]] = all[j].hi;
    }
  }
  const Vector gram =
      size == 0 ? Vector() : LoadedRows(problem, part.basis, loss).evaluate(weights, kind).gram;

  std::vector<Index> columns = terms;
  const bool intercept = frame.basis.intercept();
  if (intercept) columns.insert(columns.begin(), 0);
  const Index count = std::ssize(columns);
  const auto transposed_product = [&](const Vector& matrix, Index rows) {
    Vector result(count * rows);
    for (Index j = 0; j < count; ++j) {
      for (const auto& entry : frame.coordinates.state_column(columns[j])) {
        const double* from = &matrix[part.places[entry.row] * rows];
        for (Index i = 0; i < rows; ++i) result[i * count + j] += entry.value.hi * from[i];
      }
    }
    return result;
  };
  std::vector<Index> places(terms.size());
  std::iota(places.begin(), places.end(), intercept ? 1 : 0);
  return std::make_unique<StoredHessian>(
      problem.host(),
      frame.coordinates.trivial() ? gram
                                  : transposed_product(transposed_product(gram, size), count),
      count, intercept, std::move(terms), places);
}

}  // namespace talweg
