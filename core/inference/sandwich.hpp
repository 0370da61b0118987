#pragma once

#include "core/inference/covariance.hpp"
#include "core/solve/optimum.hpp"

namespace talweg {

struct Sandwich {
  Eigen::MatrixXd middle;  ///< R M Rᵀ, for the meat M with its small-sample factor.
  Index exact_rows = 0;    ///< Of leverage 1, which HC3 leaves out.
};

/// For robust or clustered errors at `point`, where `root` is Covariance::root.
Sandwich make_sandwich(const Optimum& optimum, const Point& point, const Eigen::MatrixXd& root);

}  // namespace talweg
