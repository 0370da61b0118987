#include "core/solve/plain/curvature.hpp"

#include <Eigen/Eigenvalues>
#include <algorithm>
#include <cmath>
#include <random>

namespace talweg {

double largest_eigenvalue(const MatrixProduct& multiply, Index size) {
  const Index most = std::min<Index>(size, 300);
  Eigen::MatrixXd vectors(size, most);
  Eigen::VectorXd diagonal(most);
  Eigen::VectorXd beside(most);
  Eigen::VectorXd next(size);
  // NOLINTNEXTLINE(bugprone-random-generator-seed,cert-msc*): results must repeat.
  std::minstd_rand random;
  for (double& entry : next) entry = static_cast<double>(random()) / std::minstd_rand::max() - 0.4;

  double estimate = 0;
  Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver;
  for (Index k = 0; k < most; ++k) {
    vectors.col(k) = next.stableNormalized();
    next = Eigen::VectorXd::Map(multiply({&vectors(0, k), static_cast<std::size_t>(size)}).data(),
                                size);
    diagonal[k] = next.dot(vectors.col(k));
    if (!std::isfinite(diagonal[k])) return diagonal[k];
    const auto earlier = vectors.leftCols(k + 1);
    for (int round = 0; round < 2; ++round) next -= earlier * (earlier.transpose() * next);
    beside[k] = next.stableNorm();

    const double unit = diagonal.head(k + 1).maxCoeff();
    if (unit <= 0) return 0;
    if (k >= 16 && k % 8 != 0 && k + 1 < most && beside[k] > 1e-9 * unit) continue;
    solver.computeFromTridiagonal(diagonal.head(k + 1) / unit, beside.head(k) / unit);
    estimate = solver.eigenvalues()[k] * unit;
    // The error is about the square of this residual, over the distance to the next eigenvalue.
    if (beside[k] * std::abs(solver.eigenvectors()(k, k)) <= 1e-9 * estimate) break;
  }
  return estimate;
}

std::vector<double> symmetric_product(std::span<const double> matrix,
                                      std::span<const double> vector) {
  const Index size = std::ssize(vector);
  std::vector<double> product(size);
  Eigen::VectorXd::Map(product.data(), size).noalias() =
      Eigen::MatrixXd::Map(matrix.data(), size, size) * Eigen::VectorXd::Map(vector.data(), size);
  return product;
}

std::vector<double> least_eigenvector(std::span<const double> matrix, Index size) {
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(
      Eigen::MatrixXd(Eigen::MatrixXd::Map(matrix.data(), size, size)));
  return {solver.eigenvectors().data(), solver.eigenvectors().data() + size};
}

}  // namespace talweg
