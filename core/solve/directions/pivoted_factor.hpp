#pragma once

#include "core/solve/directions/factor.hpp"
#include "talweg/backend/host_maths.hpp"

namespace talweg {

/// H = L Lᵀ in double-double, with the pivoting that reveals rank.
class PivotedFactor final : public Factor {
 public:
  /// Term j is dependent once its distance from the terms taken is at most `negligible[j]`.
  /// The first `leading` terms are taken first.
  PivotedFactor(ExtendedVector matrix, std::span<const double> negligible, Index leading,
                int threads);

  ExtendedVector solve(const ExtendedVector& right) const override;
  std::vector<double> whiten(std::span<const SparseColumns::Entry> a) const override;
  double condition() const override { return condition_; }

  Index size() const { return std::ssize(order_); }
  Index rank() const { return rank_; }

  /// Row j of L, which has `rank()` entries.
  const DoubleDouble* row(Index j) const { return &rows_[j * size()]; }

  /// The y with L y = right, in the terms taken.
  ExtendedVector forward(const ExtendedVector& right) const;

  /// For each dependent term, a vector that H sends to zero.
  std::vector<ExtendedVector> null_vectors() const;
  Index dependent_term(Index k) const { return order_[rank_ + k]; }

 private:
  /// The x with Lᵀ x = y, zero in the dependent terms.
  ExtendedVector backward(ExtendedVector y) const;

  ExtendedVector rows_;
  std::vector<Index> order_;
  Index rank_ = 0;
  double condition_ = 1;
};

}  // namespace talweg
