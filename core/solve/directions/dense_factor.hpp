#pragma once

#include <memory>

#include "core/solve/directions/factor.hpp"

namespace talweg {

struct Problem;

/// The float64 Cholesky factor of a matrix scaled to a unit diagonal, or null if it is not
/// positive definite. Terms with a zero diagonal entry are set aside.
std::unique_ptr<Factor> dense_factor(std::vector<double> matrix, Index size, int threads);

/// The same, on the problem's GPU if that is sooner.
std::unique_ptr<Factor> dense_factor(std::vector<double> matrix, Index size,
                                     const Problem& problem);

}  // namespace talweg
