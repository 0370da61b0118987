#pragma once

#include <type_traits>

#include "core/objective/sparse_columns.hpp"
#include "talweg/backend/rows.hpp"

namespace talweg {

/// Relates three descriptions of one function.
///
/// - *Weights* multiply the terms of a stable basis.
/// - *Monomial coefficients* multiply the terms as written, each times a power of two that keeps
///   it in range.
/// - The solver's *state* is one or the other. A penalty separates only in the terms as written,
///   so a penalised solver's slopes are monomial coefficients. Its intercept is still the basis's.
class Coordinates {
 public:
  Coordinates(const Basis& basis, bool monomial_state);

  /// The state is the weights.
  bool trivial() const { return trivial_; }

  /// Column j is basis term j in monomials.
  const SparseColumns& expansions() const { return expansions_; }
  /// Column j is monomial j in basis terms.
  const SparseColumns& monomials() const { return monomials_; }
  /// Monomial j is term j as written, times two to this power.
  int exponent(Index j) const { return exponents_[j]; }

  /// Column j of T, where weights = T × state: monomial j without its constant part.
  std::span<const SparseColumns::Entry> state_column(Index j) const;
  double constant_part(Index j) const {
    const auto column = monomials_.column(j);
    return column.size() > state_column(j).size() ? column.front().value.hi : 0;
  }

  ExtendedVector weights(const ExtendedVector& state) const;
  ExtendedVector monomial_coefficients(const ExtendedVector& state) const;
  /// The gradient by the state, given that by the weights.
  ExtendedVector state_gradient(ExtendedVector gradient) const;

  /// The Gram matrix of the state, given that of the basis.
  template <class Number>
  std::vector<Number> state_gram(std::vector<Number> gram) const {
    return trivial_ ? std::move(gram) : transposed_product(transposed_product(gram));
  }

 private:
  /// (matrix × T)ᵀ
  template <class Number>
  std::vector<Number> transposed_product(const std::vector<Number>& matrix) const {
    const Index size = monomials_.size();
    std::vector<Number> result(size * size);
    std::vector<Number> column(size);
    for (Index j = 0; j < size; ++j) {
      std::fill(column.begin(), column.end(), Number{});
      for (const SparseColumns::Entry& entry : state_column(j)) {
        Number factor;
        if constexpr (std::is_same_v<Number, double>) {
          factor = entry.value.hi;
        } else {
          factor = entry.value;
        }
        for (Index i = 0; i < size; ++i) column[i] += matrix[entry.row * size + i] * factor;
      }
      for (Index i = 0; i < size; ++i) result[i * size + j] = column[i];
    }
    return result;
  }

  Index first_slope_;
  bool trivial_;
  SparseColumns expansions_;
  SparseColumns monomials_;
  std::vector<int> exponents_;
};

}  // namespace talweg
