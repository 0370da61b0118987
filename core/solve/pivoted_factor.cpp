#include "core/solve/pivoted_factor.hpp"

#include <algorithm>
#include <numeric>

namespace talweg {

PivotedFactor::PivotedFactor(const HostBackend& host, WideVector matrix,
                             std::span<const double> negligible, Index leading)
    : host_(host), rows_(matrix.size()), order_(negligible.size()) {
  const Index count = size();
  std::iota(order_.begin(), order_.end(), 0);
  WideVector remaining(count);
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
    const DoubleDouble inverse = widen(1.0) / root;
    rows_[pivot * count + rank_] = root;
    const auto eliminate = [&](Index j) {
      const DoubleDouble entry =
          (matrix[pivot * count + j] - host.dot(row(j), row(pivot), rank_)) * inverse;
      rows_[j * count + rank_] = entry;
      remaining[j] -= entry * entry;
    };
    if (rank_ * (count - rank_) < 50'000) {
      std::for_each(next + 1, order_.end(), eliminate);
      continue;
    }
#pragma omp parallel for num_threads(host.threads())
    for (Index k = rank_ + 1; k < count; ++k) eliminate(order_[k]);
  }
}

WideVector PivotedFactor::forward(const WideVector& right) const {
  WideVector y(rank_);
  for (Index k = 0; k < rank_; ++k) {
    const DoubleDouble* entries = row(order_[k]);
    y[k] = (right[order_[k]] - host_.dot(entries, y.data(), k)) / entries[k];
  }
  return y;
}

WideVector PivotedFactor::backward(WideVector y) const {
  WideVector x(size());
  for (Index k = rank_ - 1; k >= 0; --k) {
    const DoubleDouble* entries = row(order_[k]);
    x[order_[k]] = y[k] / entries[k];
    host_.add_scaled(y.data(), -x[order_[k]], entries, k);
  }
  return x;
}

WideVector PivotedFactor::solve(const WideVector& right) const { return backward(forward(right)); }

double PivotedFactor::inverse_form(std::span<const SparseColumns::Entry> a) const {
  WideVector dense(size());
  for (const auto& entry : a) dense[entry.row] = entry.value;
  const WideVector y = forward(dense);
  return host_.dot(y.data(), y.data(), rank_).hi;
}

std::vector<WideVector> PivotedFactor::null_vectors() const {
  std::vector<WideVector> vectors;
  for (Index k = rank_; k < size(); ++k) {
    vectors.push_back(backward(WideVector(row(order_[k]), row(order_[k]) + rank_)));
    vectors.back()[order_[k]] = widen(-1.0);
  }
  return vectors;
}

}  // namespace talweg
