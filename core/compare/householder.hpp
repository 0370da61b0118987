#pragma once

#include "core/compare/extended_matrix.hpp"
#include "talweg/backend/host_maths.hpp"

namespace talweg {

/// Replaces an upper triangular R by the R of the QR factorisation of R with `block` under it. It
/// spoils the block.
void absorb_rows(ExtendedMatrix& triangle, ExtendedMatrix& block, int threads);

/// Least squares by Householder QR with column pivoting, in double-double.
class PivotedQr {
 public:
  /// The last column of `system` is the right-hand side. Column j is dependent once its distance
  /// from those taken is at most `negligible[j]`. The first `leading` columns are taken first.
  PivotedQr(ExtendedMatrix system, std::span<const double> negligible, Index leading);

  Index rank() const { return rank_; }

  /// The greatest ratio of a column's norm to its distance from those taken before it.
  double condition() const { return condition_; }

  /// Zero in the dependent columns.
  ExtendedVector solution() const { return back_substitute(system_.columns() - 1); }

  /// For each dependent column, a combination of the columns that gives zero.
  std::vector<ExtendedVector> null_vectors() const;

 private:
  ExtendedVector back_substitute(Index right) const;

  ExtendedMatrix system_;
  std::vector<Index> order_;
  Index rank_ = 0;
  double condition_ = 1;
};

}  // namespace talweg
