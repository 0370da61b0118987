#pragma once

#include <Eigen/Core>

#include "core/batch/folds.hpp"
#include "core/objective/problem.hpp"

namespace talweg {

/// The products of all the rows of standardised terms with each other.
struct RowKernel {
  std::vector<double> products;
  std::vector<double> targets;  ///< Less their offsets.
  std::vector<double> weights;
};

/// Ridge with more terms than rows. Reflections bring one fold's kernel to tridiagonal form,
/// starting from the targets. They go only as far as some λ has needed, and all λ share them.
class KernelPath {
 public:
  KernelPath(const RowKernel& kernel, std::span<const Index> trained, std::span<const Index> held,
             bool intercept, Reduction reduction);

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

/// Makes each fold's path, with the penalty's scales from its own training rows.
class FoldKernels {
 public:
  FoldKernels(const Problem& whole, const Folds& folds);

  KernelPath path(int fold);

 private:
  void make_products(Dataset& training);
  std::vector<Index> rows_of(int fold, bool held_out) const;

  const Problem& whole_;
  const Folds& folds_;
  RowKernel kernel_;
};

}  // namespace talweg
