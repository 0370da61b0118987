#pragma once

#include "core/solve/directions/direction.hpp"

namespace talweg {

/// What is left of a Hessian once its levels are eliminated.
struct Elimination {
  std::vector<Index> border;  ///< The other terms.
  /// For each term, its coefficient in the fit of each term of the border to the levels. What that
  /// fit leaves has the border's Hessian as its Gram matrix.
  std::vector<double> level_fits;
  std::shared_ptr<DirectionSolver> solver;  ///< For the border, whose terms it counts from 0.
};

}  // namespace talweg
