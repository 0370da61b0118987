#pragma once

#include "core/base/matrix.hpp"
#include "core/base/vector.hpp"
#include "core/batch/folds.hpp"
#include "core/objective/problem.hpp"

namespace talweg {

/// The products of all the rows of standardised terms with each other.
struct RowKernel {
  DenseMatrix products;
  Vector targets;  ///< Less their offsets.
  Vector weights;
};

/// Ridge with more terms than rows, in one fold.
class KernelPath {
 public:
  KernelPath(const RowKernel& kernel, std::span<const Index> trained, std::span<const Index> held,
             bool intercept, Reduction reduction);

  /// The held-out mean squared errors. NaN where λ is too small for one to keep nine digits.
  Vector errors(Vector lambdas, const std::function<bool()>& proceed) &&;

 private:
  void centre(const Vector& roots);

  double divisor_ = 1;
  double largest_ = 0;    ///< About the kernel's largest eigenvalue, before it was centred.
  DenseMatrix training_;  ///< Of the training rows, each times the root of its weight.
  Vector targets_;
  DenseMatrix held_;  ///< Each held-out row's products with those.
  Vector held_targets_;
  Vector held_weights_;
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
