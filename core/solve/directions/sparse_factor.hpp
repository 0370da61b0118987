#pragma once

#include <functional>
#include <optional>

#include "core/base/sparse_rows.hpp"

namespace talweg {

/// L D Lᵀ of a sparse, positive semidefinite matrix, in an order that keeps L sparse.
class SparseFactor {
 public:
  /// The matrix has both triangles, and its whole diagonal. A pivot that is negligible beside its
  /// entry of `sizes` is replaced by that. Unset if it would take over `budget` multiply-adds, or
  /// `proceed` says to stop.
  static std::optional<SparseFactor> of(const SparseRows& matrix, std::span<const double> sizes,
                                        double budget, const std::function<bool()>& proceed);

  /// In place. Each entry of `x` may be a number, or an array of them for several systems.
  template <class Block>
  void solve(std::vector<Block>& x) const {
    const Index size = std::ssize(order_);
    for (Index k = 0; k < size; ++k) {
      for (const auto& [row, value] : column(k)) x[order_[row]] -= value * x[order_[k]];
    }
    for (Index k = size - 1; k >= 0; --k) {
      Block sum = x[order_[k]] / pivots_[k];
      for (const auto& [row, value] : column(k)) sum -= value * x[order_[row]];
      x[order_[k]] = sum;
    }
  }

  /// The rows whose pivots were replaced. Each depends on those before it.
  const std::vector<Index>& dependent() const { return dependent_; }

 private:
  std::span<const SparseRows::Entry> column(Index k) const {
    return {entries_.data() + starts_[k], entries_.data() + ends_[k]};
  }
  bool analyse(const SparseRows& matrix, double budget);
  void add_row(const SparseRows& matrix, Index k, double size, std::vector<double>& row);
  template <class Visit>
  void for_each_in_row(const SparseRows& matrix, Index k, Visit visit);

  std::vector<int> order_;      ///< The matrix's row that is eliminated at each turn.
  std::vector<int> turns_;      ///< The inverse.
  std::vector<Index> parents_;  ///< The elimination tree.
  std::vector<Index> visited_;
  std::vector<Index> path_;
  std::vector<Index> starts_;
  std::vector<Index> ends_;
  std::vector<SparseRows::Entry> entries_;
  std::vector<double> pivots_;
  std::vector<Index> dependent_;
};

}  // namespace talweg
