#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "talweg/backend/reductions.hpp"
#include "talweg/backend/rows.hpp"

namespace talweg {

enum class Arithmetic { float32, float64, double_double };

/// Where a loss is evaluated. It borrows the basis and the coefficients.
struct Point {
  const Basis& basis;
  std::span<const DoubleDouble> coefficients;  ///< Empty means all zero.
  LossFunction loss;
  Arithmetic arithmetic = Arithmetic::float64;  ///< Of margins and gradient. It is never float32.
  /// The coefficients are a direction: offsets are left out, and so is squared loss's target.
  bool homogeneous = false;
};

/// A Point that owns its parts.
struct SavedPoint {
  explicit SavedPoint(const Point& point)
      : basis(point.basis),
        coefficients(point.coefficients.begin(), point.coefficients.end()),
        loss(point.loss),
        arithmetic(point.arithmetic),
        homogeneous(point.homogeneous) {}

  Point view() const { return {basis, coefficients, loss, arithmetic, homogeneous}; }

  bool is(const Point& point) const {
    const auto same = [](DoubleDouble a, DoubleDouble b) { return a.hi == b.hi && a.lo == b.lo; };
    return loss == point.loss && arithmetic == point.arithmetic &&
           homogeneous == point.homogeneous &&
           std::ranges::equal(coefficients, point.coefficients, same) && basis == point.basis;
  }

  Basis basis;
  ExtendedVector coefficients;
  LossFunction loss;
  Arithmetic arithmetic;
  bool homogeneous;
};

/// Only a stacked basis has `blocks`.
enum class SecondOrder { none, moments, gram, blocks };

/// What `evaluate` adds up besides the loss and its gradient.
struct Curvature {
  SecondOrder order = SecondOrder::none;
  /// A float32 Gram matrix is good enough to precondition. Its diagonal is still float64, and so is
  /// the intercept's row if the basis is linear. Double-double needs a point that is too.
  Arithmetic arithmetic = Arithmetic::float64;
};

/// Weighted sums over rows, with t the target as the basis maps it.
struct RowTotals {
  double weight = 0;          ///< Σ w
  double loss = 0;            ///< Σ w ℓ
  double absolute = 0;        ///< Σ w |ℓ′|
  double target = 0;          ///< Σ w t
  double target_squares = 0;  ///< Σ w t²

  static TALWEG_SHARED RowTotals of(const LossFunction& loss, const Row& row, double t) {
    if (!(row.weight > 0)) return {};
    const scalar::LossTerms terms = scalar::weighted_loss(loss, row.margin, row.target, row.weight);
    return {row.weight, terms.value, fabs(terms.slope), row.weight * t, row.weight * t * t};
  }

  TALWEG_SHARED RowTotals& operator+=(const RowTotals& other) {
    weight += other.weight;
    loss += other.loss;
    absolute += other.absolute;
    target += other.target;
    target_squares += other.target_squares;
    return *this;
  }
};

/// Sums over rows, with φ a row's terms. What was not asked for is empty.
struct Sums {
  RowTotals totals;
  ExtendedVector gradient;       ///< Σ w ℓ′ φ
  std::vector<double> gram;      ///< Σ w ℓ″ φ φᵀ, both triangles
  ExtendedVector extended_gram;  ///< In its place, for double-double.
  ExtendedVector term_sums;      ///< Σ w ℓ″ φ
  ExtendedVector term_squares;   ///< Σ w ℓ″ φ²
  std::vector<double> blocks;    ///< Each label's own part of the Gram matrix, in turn.

  bool has_gram() const { return !gram.empty() || !extended_gram.empty(); }

  Index gram_size() const {
    return std::lround(std::sqrt(static_cast<double>(gram.size() + extended_gram.size())));
  }

  /// An entry of the Gram matrix. From moments, it must be on the diagonal or the intercept's row.
  DoubleDouble entry(Index i, Index j) const {
    const Index at = i * gram_size() + j;
    return !gram.empty()            ? to_extended(gram[at])
           : !extended_gram.empty() ? extended_gram[at]
           : i == j                 ? term_squares[j]
                                    : term_sums[j];
  }

  Sums& operator+=(Sums other) {
    const auto add = [](auto& total, auto& part) {
      if (total.empty()) return total.swap(part);
      for (std::size_t k = 0; k < part.size(); ++k) total[k] += part[k];
    };
    totals += other.totals;
    add(gradient, other.gradient);
    add(gram, other.gram);
    add(extended_gram, other.extended_gram);
    add(term_sums, other.term_sums);
    add(term_squares, other.term_squares);
    add(blocks, other.blocks);
    return *this;
  }
};

/// Copies the upper triangle of a column-major matrix to the lower.
template <class T>
void mirror_upper_triangle(std::vector<T>& matrix, Index size) {
  constexpr Index kBlock = 32;
  for (Index block = 0; block < size; block += kBlock) {
    for (Index j = block; j < size; ++j) {
      for (Index i = block; i < std::min(j, block + kBlock); ++i) {
        matrix[i * size + j] = matrix[j * size + i];
      }
    }
  }
}

}  // namespace talweg
