// Liu's elimination tree, and the factorisation by rows that goes with it.

#include "core/solve/directions/sparse_factor.hpp"

#include <Eigen/OrderingMethods>
#include <Eigen/SparseCore>
#include <numeric>
#include <utility>

namespace talweg {
namespace {

/// Approximate minimum degree.
std::vector<int> fill_reducing_order(const SparseRows& matrix) {
  std::vector<Eigen::Triplet<float>> places;
  places.reserve(matrix.entries());
  for (int i = 0; i < matrix.rows(); ++i) {
    for (const SparseRows::Entry& entry : matrix.row(i)) places.emplace_back(entry.column, i, 1.0F);
  }
  Eigen::SparseMatrix<float> pattern(matrix.rows(), matrix.rows());
  pattern.setFromTriplets(places.begin(), places.end());
  Eigen::AMDOrdering<int>::PermutationType order;
  Eigen::AMDOrdering<int>()(pattern.selfadjointView<Eigen::Lower>(), order);
  return {order.indices().begin(), order.indices().end()};
}

}  // namespace

/// Visits the columns in which row k of L has an entry, each before its ancestors. They lie on the
/// tree's paths from the matrix's own entries up to k.
template <class Visit>
void SparseFactor::for_each_in_row(const SparseRows& matrix, Index k, Visit visit) {
  path_.clear();
  visited_[k] = k;
  for (const SparseRows::Entry& entry : matrix.row(order_[k])) {
    const Index before = std::ssize(path_);
    for (Index j = turns_[entry.column]; j < k && visited_[j] != k; j = parents_[j]) {
      if (parents_[j] == kNone) parents_[j] = k;
      visited_[j] = k;
      path_.push_back(j);
    }
    std::reverse(path_.begin() + before, path_.end());
  }
  std::for_each(path_.rbegin(), path_.rend(), visit);
}

bool SparseFactor::analyse(const SparseRows& matrix, double budget) {
  const Index size = matrix.rows();
  order_ = fill_reducing_order(matrix);
  turns_.resize(size);
  for (int k = 0; k < size; ++k) turns_[order_[k]] = k;
  parents_.assign(size, kNone);
  visited_.assign(size, kNone);
  starts_.assign(size + 1, 0);
  for (Index k = 0; k < size && budget >= 0; ++k)
    for_each_in_row(matrix, k, [&](Index j) { budget -= static_cast<double>(++starts_[j + 1]); });
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  return budget >= 0;
}

/// `row` is all zero before and after.
void SparseFactor::add_row(const SparseRows& matrix, Index k, double size,
                           std::vector<double>& row) {
  // Rounding leaves a null direction's pivot about ε times all the entries that cancel in it.
  constexpr double kNegligible = 1e-9;
  for (const auto& [other, value] : matrix.row(order_[k])) {
    if (turns_[other] <= k) row[turns_[other]] = value;
  }
  double pivot = std::exchange(row[k], 0);
  for_each_in_row(matrix, k, [&](Index j) {
    const double solved = std::exchange(row[j], 0);
    for (const auto& [later, value] : column(j)) row[later] -= value * solved;
    entries_[ends_[j]++] = {static_cast<std::int32_t>(k), solved / pivots_[j]};
    pivot -= solved * solved / pivots_[j];
  });
  const bool independent = pivot > kNegligible * size;
  pivots_.push_back(independent ? pivot : size);
  if (!independent) dependent_.push_back(order_[k]);
}

std::optional<SparseFactor> SparseFactor::of(const SparseRows& matrix,
                                             std::span<const double> sizes, double budget,
                                             const std::function<bool()>& proceed) {
  SparseFactor factor;
  if (!factor.analyse(matrix, budget)) return std::nullopt;
  factor.entries_.resize(factor.starts_.back());
  factor.ends_ = factor.starts_;
  std::ranges::fill(factor.visited_, kNone);
  std::vector<double> row(matrix.rows());
  for (Index k = 0; k < matrix.rows(); ++k) {
    if (k % 16 == 0 && !proceed()) return std::nullopt;
    factor.add_row(matrix, k, sizes[factor.order_[k]], row);
  }
  return factor;
}

}  // namespace talweg
