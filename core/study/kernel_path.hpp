#pragma once

#include "core/solve/problem.hpp"

namespace talweg {

/// Ridge with more terms than rows. The rows' cross products are reduced once to a tridiagonal
/// matrix, after which a λ costs little more than its predictions.
class KernelPath {
 public:
  /// Both sets of rows must be in memory.
  KernelPath(const Problem& training, const Design& held_out);

  /// The held-out mean squared error. Nothing if λ is too small for it to keep nine digits.
  std::optional<double> error(double lambda) const;

 private:
  double divisor_;
  double largest_ = 0;  ///< At least the kernel's largest eigenvalue.
  std::vector<double> diagonal_;
  std::vector<double> beside_;
  /// In the tridiagonal's coordinates: the training targets, and then each held-out row's kernel.
  std::vector<double> sides_;
  std::vector<double> held_targets_;
  std::vector<double> held_weights_;
};

}  // namespace talweg
