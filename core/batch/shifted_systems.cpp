#include "core/batch/shifted_systems.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace talweg {

ShiftedSystems::ShiftedSystems(DenseMatrix matrix, Vector right, double size)
    : matrix_(std::move(matrix)),
      next_(std::move(right)),
      image_(next_.size() + 1),
      largest_(size) {
  for (Index j = 0; j < matrix_.rows; ++j) largest_ = std::max(largest_, matrix_[j, j]);
}

/// Makes one more row of the tridiagonal matrix.
void ShiftedSystems::reflect() {
  const Index done = std::ssize(diagonal_);
  const Index left = matrix_.rows - done;
  Vector normal = std::move(next_);
  const double length =
      std::copysign(std::sqrt(dot(normal.data(), normal.data(), left)), normal[0]);
  normal[0] += length;
  const double factor = length == 0 ? 0 : 1 / (length * normal[0]);
  beside_.push_back(-length);
  factors_.push_back(factor);

  // A ← A − v wᵀ − w vᵀ, with p = factor × A v and w = p − factor × (p · v) v / 2.
  Vector image(left);
  double* corner = &matrix_[done, done];
  update_and_multiply(corner, left, matrix_.rows, done == 0 ? &image_[1] : corner - matrix_.rows,
                      &image_[1], normal.data(), image.data());
  for (double& entry : image) entry *= factor;
  add_scaled(image.data(), -factor / 2 * dot(image.data(), normal.data(), left), normal.data(),
             left);
  diagonal_.push_back(corner[0] - 2 * normal[0] * image[0]);
  largest_ = std::max(largest_, diagonal_.back());
  next_.resize(left - 1);
  for (Index i = 1; i < left; ++i)
    next_[i - 1] = corner[i] - normal[i] * image[0] - image[i] * normal[0];
  std::ranges::copy(normal, corner);
  image_ = std::move(image);
}

/// By elimination, until the rows that are left have no part.
bool ShiftedSystems::solve_reduced(double shift, std::span<double> x,
                                   const std::function<bool()>& proceed) {
  constexpr double kResidual = 1e-14;
  Vector pivots;
  Index size = 0;
  for (; size < matrix_.rows; ++size) {
    if (size == std::ssize(diagonal_)) {
      if (size % 16 == 15 && !proceed()) return false;
      reflect();
    }
    const double factor = size == 0 ? 0 : beside_[size] / pivots.back();
    x[size] = size == 0 ? beside_[0] : -factor * x[size - 1];
    if (std::abs(x[size]) <= kResidual * std::abs(beside_[0])) break;
    pivots.push_back(diagonal_[size] + shift - factor * beside_[size]);
  }
  std::ranges::fill(x.subspan(size), 0);
  for (Index i = size - 1; i >= 0; --i)
    x[i] = (x[i] - (i + 1 < size ? beside_[i + 1] * x[i + 1] : 0)) / pivots[i];
  return well_conditioned(shift, size);
}

/// Sturm's test that no eigenvalue of the part in use is small enough to magnify rounding.
bool ShiftedSystems::well_conditioned(double shift, Index size) const {
  constexpr double kMaxCondition = 5e6;
  const double lowered = shift - largest_ / kMaxCondition;
  double pivot = HUGE_VAL;
  for (Index i = 0; i < size && !(lowered > 0) && pivot > 0; ++i)
    pivot = diagonal_[i] + lowered - beside_[i] * beside_[i] / pivot;
  return pivot > 0 && shift > 1e-12 * largest_;
}

void ShiftedSystems::reflect_back(DenseMatrix& vectors) const {
  constexpr Index kCached = 12;
  for (Index first = 0; first < vectors.columns; first += kCached) {
    for (Index k = std::ssize(factors_) - 1; k >= 0; --k) {
      const double* normal = &matrix_[k, k];
      const Index left = matrix_.rows - k;
      for (Index j = first; j < std::min(vectors.columns, first + kCached); ++j) {
        double* x = &vectors[k, j];
        add_scaled(x, -factors_[k] * dot(normal, x, left), normal, left);
      }
    }
  }
}

DenseMatrix ShiftedSystems::solve(std::span<const double> shifts,
                                  const std::function<bool()>& proceed) {
  DenseMatrix solutions(matrix_.rows, std::ssize(shifts));
  for (Index k = 0; k < solutions.columns; ++k) {
    if (!solve_reduced(shifts[k], solutions.column(k), proceed))
      std::ranges::fill(solutions.column(k), NAN);
  }
  reflect_back(solutions);
  return solutions;
}

}  // namespace talweg
