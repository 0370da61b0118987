#include "core/solve/directions/pivoted_factor.hpp"

#include <algorithm>
#include <numeric>

namespace talweg {

PivotedFactor::PivotedFactor(ExtendedVector matrix, std::span<const double> negligible,
                             Index leading, int threads)
    : rows_(matrix.size()), order_(negligible.size()) {
  const Index count = size();
  std::iota(order_.begin(), order_.end(), 0);
  ExtendedVector remaining(count);
  for (Index j = 0; j < count; ++j) remaining[j] = matrix[j * count + j];
  const auto significance = [&](Index j) {
    return remaining[j].hi > 0 ? std::sqrt(remaining[j].hi) / negligible[j] : 0;
  };

  for (; rank_ < count; ++rank_) {
    const auto next = order_.begin() + rank_;
    if (rank_ >= leading) {
      std::iter_swap(next, std::ranges::max_element(next, order_.end(), {}, significance));
    }
    const Index pivot = *next;
    if (!(significance(pivot) > 1)) break;
    condition_ = std::max(condition_, matrix[pivot * count + pivot].hi / remaining[pivot].hi);
    const DoubleDouble root = square_root(remaining[pivot]);
    const DoubleDouble inverse = to_extended(1.0) / root;
    rows_[pivot * count + rank_] = root;
    const auto eliminate = [&](Index j) {
      const DoubleDouble entry =
          (matrix[pivot * count + j] - dot(row(j), row(pivot), rank_)) * inverse;
      rows_[j * count + rank_] = entry;
      remaining[j] -= entry * entry;
    };
    if (rank_ * (count - rank_) < 50'000) {
      std::for_each(next + 1, order_.end(), eliminate);
      continue;
    }
#pragma omp parallel for num_threads(threads)
    for (Index k = rank_ + 1; k < count; ++k) eliminate(order_[k]);
  }
}

ExtendedVector PivotedFactor::forward(const ExtendedVector& right) const {
  ExtendedVector y(rank_);
  for (Index k = 0; k < rank_; ++k) {
    const DoubleDouble* entries = row(order_[k]);
    y[k] = (right[order_[k]] - dot(entries, y.data(), k)) / entries[k];
  }
  return y;
}

ExtendedVector PivotedFactor::backward(ExtendedVector y) const {
  ExtendedVector x(size());
  for (Index k = rank_ - 1; k >= 0; --k) {
    const DoubleDouble* entries = row(order_[k]);
    x[order_[k]] = y[k] / entries[k];
    add_scaled(y.data(), -x[order_[k]], entries, k);
  }
  return x;
}

ExtendedVector PivotedFactor::solve(const ExtendedVector& right) const {
  return backward(forward(right));
}

std::vector<double> PivotedFactor::whiten(std::span<const SparseColumns::Entry> a) const {
  ExtendedVector dense(size());
  for (const auto& entry : a) dense[entry.row] = entry.value;
  return to_double(forward(dense));
}

std::vector<ExtendedVector> PivotedFactor::null_vectors() const {
  std::vector<ExtendedVector> vectors;
  for (Index k = rank_; k < size(); ++k) {
    vectors.push_back(backward(ExtendedVector(row(order_[k]), row(order_[k]) + rank_)));
    vectors.back()[order_[k]] = to_extended(-1.0);
  }
  return vectors;
}

}  // namespace talweg
