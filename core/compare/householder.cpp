#include "core/compare/householder.hpp"

#include <algorithm>
#include <numeric>

namespace talweg {
namespace {

/// The reflection that sends (head, tail) to (−sign(head) × its norm, 0).
class Reflection {
 public:
  Reflection(DoubleDouble& head, const DoubleDouble* tail, Index count, DoubleDouble tail_squares)
      : tail_(tail), count_(count) {
    DoubleDouble norm = square_root(head * head + tail_squares);
    if (norm.hi == 0) return;
    if (head.hi < 0) norm = -norm;
    head_ = head + norm;
    factor_ = to_extended(-1.0) / (norm * head_);
    head = -norm;
  }

  void apply(DoubleDouble& head, DoubleDouble* tail) const {
    const DoubleDouble along = (head_ * head + dot(tail_, tail, count_)) * factor_;
    head += along * head_;
    add_scaled(tail, along, tail_, count_);
  }

 private:
  const DoubleDouble* tail_;
  Index count_;
  DoubleDouble head_{};
  DoubleDouble factor_{};
};

}  // namespace

void absorb_rows(ExtendedMatrix& triangle, ExtendedMatrix& block, int threads) {
  const Index size = triangle.columns();
  for (Index k = 0; k < size; ++k) {
    // What is left of a column that has cancelled must not shrink until its square underflows.
    const DoubleDouble squares = dot(block.column(k), block.column(k), block.rows());
    if (squares.hi < 1e-250) continue;
    const Reflection reflection(triangle(k, k), block.column(k), block.rows(), squares);
#pragma omp parallel for num_threads(threads) if (threads > 1 && (size - k) * block.rows() > 3000)
    for (Index j = k + 1; j < size; ++j) reflection.apply(triangle(k, j), block.column(j));
  }
}

PivotedQr::PivotedQr(ExtendedMatrix system, std::span<const double> negligible, Index leading)
    : system_(std::move(system)), order_(negligible.size()) {
  const Index unknowns = std::ssize(order_);
  const Index rows = system_.rows();
  std::iota(order_.begin(), order_.end(), 0);
  const auto norm_from = [&](Index row, Index j) {
    return std::sqrt(dot(system_.column(j) + row, system_.column(j) + row, rows - row).hi);
  };
  std::vector<double> significance(unknowns);
  for (; rank_ < std::min(unknowns, rows); ++rank_) {
    const auto next = order_.begin() + rank_;
    for (auto j = next; j != order_.end(); ++j) {
      const double distance = norm_from(rank_, *j);
      significance[*j] = distance > 0 ? distance / negligible[*j] : 0;
    }
    if (rank_ >= leading) {
      std::iter_swap(next, std::ranges::max_element(next, order_.end(), {},
                                                    [&](Index j) { return significance[j]; }));
    }
    const Index pivot = *next;
    if (!(significance[pivot] > 1)) break;
    condition_ = std::max(condition_, norm_from(0, pivot) / norm_from(rank_, pivot));
    const DoubleDouble* tail = system_.column(pivot) + rank_ + 1;
    const Index below = rows - rank_ - 1;
    const Reflection reflection(system_(rank_, pivot), tail, below, dot(tail, tail, below));
    const auto reflect = [&](Index j) {
      reflection.apply(system_(rank_, j), system_.column(j) + rank_ + 1);
    };
    std::for_each(next + 1, order_.end(), reflect);
    reflect(unknowns);
  }
}

ExtendedVector PivotedQr::back_substitute(Index right) const {
  ExtendedVector rest(system_.column(right), system_.column(right) + rank_);
  ExtendedVector x(order_.size());
  for (Index k = rank_ - 1; k >= 0; --k) {
    const Index j = order_[k];
    x[j] = rest[k] / system_(k, j);
    for (Index i = 0; i < k; ++i) rest[i] -= system_(i, j) * x[j];
  }
  return x;
}

std::vector<ExtendedVector> PivotedQr::null_vectors() const {
  std::vector<ExtendedVector> vectors;
  for (const Index j : std::span(order_).subspan(rank_)) {
    vectors.push_back(back_substitute(j));
    vectors.back()[j] = to_extended(-1.0);
  }
  return vectors;
}

}  // namespace talweg
