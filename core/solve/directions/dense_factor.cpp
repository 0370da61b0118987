#include "core/solve/directions/dense_factor.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>

#include "core/dataset/gpu_cholesky.hpp"
#include "core/solve/plan.hpp"
#include "talweg/backend/host_maths.hpp"

namespace talweg {
namespace {

class DenseFactor final : public Factor {
 public:
  DenseFactor(std::vector<double> factor, Eigen::VectorXd scales)
      : storage_(std::move(factor)),
        scales_(std::move(scales)),
        factor_(storage_.data(), scales_.size(), scales_.size()),
        condition_(estimate_condition()) {}

  ExtendedVector solve(const ExtendedVector& right) const override {
    Eigen::VectorXd x(scales_.size());
    for (Index j = 0; j < x.size(); ++j) x[j] = right[j].hi * scales_[j];
    solve_in_place(x);
    ExtendedVector solution(right.size());
    for (Index j = 0; j < x.size(); ++j) solution[j].hi = x[j] * scales_[j];
    return solution;
  }

  std::vector<double> whiten(std::span<const SparseColumns::Entry> a) const override {
    // Forward substitution leaves leading zeros as they are.
    const Index first = std::ranges::min(a, {}, &SparseColumns::Entry::row).row;
    const Index count = scales_.size() - first;
    std::vector<double> whitened(scales_.size());
    Eigen::Map<Eigen::VectorXd> x(&whitened[first], count);
    for (const auto& entry : a) x[entry.row - first] = entry.value.hi * scales_[entry.row];
    factor_.bottomRightCorner(count, count)
        .transpose()
        .triangularView<Eigen::Lower>()
        .solveInPlace(x);
    return whitened;
  }

  double condition() const override { return condition_; }

 private:
  void solve_in_place(Eigen::VectorXd& x) const {
    factor_.transpose().triangularView<Eigen::Lower>().solveInPlace(x);
    factor_.triangularView<Eigen::Upper>().solveInPlace(x);
  }

  /// Inverse iteration, from a start with no pattern for a design to share.
  double estimate_condition() const {
    Eigen::VectorXd x(scales_.size());
    double phase = 0;
    for (double& entry : x) {
      phase = phase * 3.7 + 0.7548776662466927;
      phase -= std::floor(phase);
      entry = phase - 0.5;
    }
    for (int iteration = 0; iteration < 3; ++iteration) {
      x.normalize();
      solve_in_place(x);
    }
    const double least_pivot = factor_.diagonal().minCoeff();
    return std::max(x.norm(), 1 / (least_pivot * least_pivot));
  }

  std::vector<double> storage_;
  Eigen::VectorXd scales_;
  Eigen::Map<const Eigen::MatrixXd> factor_;
  double condition_;
};

template <class Factorise>
std::unique_ptr<Factor> scaled_factor(std::vector<double> matrix, Index size, Factorise factorise) {
  Eigen::VectorXd scales(size);
  for (Index j = 0; j < size; ++j) {
    const double diagonal = matrix[j * size + j];
    scales[j] = diagonal == 0 ? 0 : 1 / std::sqrt(diagonal);
  }
  if (!scales.allFinite()) return nullptr;
  for (Index j = 0; j < size; ++j) {
    for (Index i = 0; i < j; ++i) matrix[j * size + i] *= scales[i] * scales[j];
    matrix[j * size + j] = 1;
  }
  if (!factorise(matrix)) return nullptr;
  return std::make_unique<DenseFactor>(std::move(matrix), std::move(scales));
}

}  // namespace

std::unique_ptr<Factor> dense_factor(std::vector<double> matrix, Index size, int threads) {
  return scaled_factor(std::move(matrix), size, [&](std::vector<double>& scaled) {
    return cholesky(scaled, size, threads);
  });
}

std::unique_ptr<Factor> dense_factor(std::vector<double> matrix, Index size,
                                     const Problem& problem) {
  if (!factorises_on_gpu(problem, size))
    return dense_factor(std::move(matrix), size, problem.threads());
  return scaled_factor(std::move(matrix), size, [&](std::vector<double>& scaled) {
    return cholesky_on_gpu(problem.data.executor(), scaled, size, problem.threads());
  });
}

}  // namespace talweg
