#pragma once

#include <Eigen/Core>

#include "core/solve/problem.hpp"

namespace talweg {

/// The cross products of rows of standardised terms, each row times its `factor`.
struct RowKernel {
  std::vector<double> products;
  std::vector<double> factors;  ///< √w for a row that may be trained on.
  std::vector<double> targets;  ///< Less their offsets.
  std::vector<double> weights;
  std::vector<int> folds;  ///< The one that holds out each row.
};

/// Of the training rows, in fold kNone, and the held-out rows, in fold 0. Both must be in memory.
RowKernel row_kernel(const Problem& training, const Design& held_out);

/// Of all the rows. It serves every fold if the penalty's scales do not depend on the rows.
RowKernel row_kernel(const Problem& whole, std::span<const int> folds);

/// Ridge with more terms than rows. Reflections bring one fold's kernel to tridiagonal form,
/// starting from the targets. They go only as far as some λ has needed, and all λ share them.
class KernelPath {
 public:
  KernelPath(const RowKernel& kernel, int fold, bool intercept, Reduction reduction);

  /// The held-out mean squared error. Nothing if λ is too small for it to keep nine digits.
  std::optional<double> error(double lambda);

 private:
  void centre(const Eigen::VectorXd& roots);
  void reflect();

  double divisor_ = 1;
  double largest_ = 0;        ///< About the kernel's largest eigenvalue, before it was centred.
  Eigen::MatrixXd bordered_;  ///< The training targets, then the training kernel's lower triangle.
  Eigen::MatrixXd held_;      ///< Each held-out row's products with the training rows.
  std::vector<double> diagonal_;
  std::vector<double> beside_;  ///< The first is the targets' length.
  Eigen::VectorXd held_targets_;
  std::vector<double> held_weights_;
};

}  // namespace talweg
