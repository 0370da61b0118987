#pragma once

#include <Eigen/Core>
#include <functional>

#include "core/objective/problem.hpp"

namespace talweg {

/// H + diag(shift), where H is known by its products, and has about a unit diagonal.
struct ShiftedSystem {
  std::function<Eigen::ArrayXd(const Eigen::ArrayXd&)> times;
  const Eigen::ArrayXd& shift;
  /// The longest step so far, which is at most the norm of the inverse.
  double longest_step = 1;

  /// The residual's squares, in the preconditioner's scales.
  double squares(const Eigen::ArrayXd& residual) const {
    return (residual * residual / (1 + shift)).sum();
  }

  /// Conjugate gradients: adds to `solution` and takes its product out of `residual`, until only
  /// `wanted` squares are left. Returns false if it was interrupted, or Hessians would cost less.
  bool iterate(const Problem& problem, Eigen::ArrayXd& solution, Eigen::ArrayXd& residual,
               double wanted);
};

}  // namespace talweg
