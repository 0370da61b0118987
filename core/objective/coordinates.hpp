#pragma once

#include <numeric>

#include "core/objective/sparse_columns.hpp"
#include "talweg/backend/rows.hpp"

namespace talweg {

/// Relates three sets of coefficients of one function.
///
/// - Those *in the basis* multiply the terms of a stable basis.
/// - Those *in monomials* multiply the terms as written, each times a power of two that keeps it in
///   range.
/// - The *solver's* are one or the other. A penalty separates only in the terms as written, so a
///   penalised solver's slopes are in monomials. Its intercept is still the basis's.
///
/// In a stacked basis, all this holds for each label's terms.
class Coordinates {
 public:
  Coordinates(const Basis& basis, bool solves_in_monomials);

  /// The solver's coefficients are the basis's.
  bool trivial() const { return trivial_; }

  /// Column j is basis term j in monomials.
  const SparseColumns& expansions() const { return expansions_; }
  /// Column j is monomial j in basis terms.
  const SparseColumns& monomials() const { return monomials_; }
  /// Monomial j is term j as written, times two to this power.
  int exponent(Index j) const { return exponents_[j]; }
  /// The basis whose terms are the monomials.
  Basis monomial_basis(Basis basis) const;

  /// Column j of T, where T takes the solver's slopes in monomials to the basis's: monomial j
  /// without its constant part.
  std::span<const SparseColumns::Entry> solver_column(Index j) const;
  double constant_part(Index j) const {
    const auto column = monomials_.column(j);
    return column.size() > solver_column(j).size() ? column.front().value.hi : 0;
  }

  // From the solver's coefficients.
  ExtendedVector in_basis(const ExtendedVector& coefficients) const;
  ExtendedVector in_monomials(const ExtendedVector& coefficients) const;

  /// The gradient by the solver's coefficients, given that by the basis's.
  ExtendedVector solver_gradient(ExtendedVector gradient) const;

  /// Tᵀ G T, in those columns of T. G has `size` columns, and basis term k is column `places[k]`.
  template <class Number>
  std::vector<Number> solver_gram(const std::vector<Number>& gram, Index size,
                                  std::span<const Index> columns,
                                  std::span<const Index> places) const {
    return transposed_product(transposed_product(gram, size, columns, places), std::ssize(columns),
                              columns, places);
  }

  template <class Number>
  std::vector<Number> solver_gram(std::vector<Number> gram) const {
    if (trivial_) return gram;
    std::vector<Index> all(monomials_.size());
    std::iota(all.begin(), all.end(), 0);
    return solver_gram(gram, std::ssize(all), all, all);
  }

 private:
  /// (matrix × T)ᵀ, for a matrix of that many rows.
  template <class Number>
  std::vector<Number> transposed_product(const std::vector<Number>& matrix, Index rows,
                                         std::span<const Index> columns,
                                         std::span<const Index> places) const {
    const Index count = std::ssize(columns);
    std::vector<Number> result(count * rows);
    std::vector<Number> column(rows);
    for (Index j = 0; j < count; ++j) {
      std::fill(column.begin(), column.end(), Number{});
      for (const SparseColumns::Entry& entry : solver_column(columns[j])) {
        Number factor;
        if constexpr (std::is_same_v<Number, double>) {
          factor = entry.value.hi;
        } else {
          factor = entry.value;
        }
        const Number* from = &matrix[places[entry.row] * rows];
        for (Index i = 0; i < rows; ++i) column[i] += from[i] * factor;
      }
      for (Index i = 0; i < rows; ++i) result[i * count + j] = column[i];
    }
    return result;
  }

  bool is_intercept(Index j) const {
    return first_slope_ == 1 && (j < period_ ? j : j % period_) == 0;
  }
  void expand(const Basis& basis);
  void repeat_for(Index labels);

  Index period_;  ///< The count of each label's terms.
  Index first_slope_;
  bool trivial_;
  SparseColumns expansions_;
  SparseColumns monomials_;
  std::vector<int> exponents_;
};

}  // namespace talweg
