#pragma once

#include "core/compare/extended_matrix.hpp"
#include "talweg/backend/host_maths.hpp"

namespace talweg {

/// The weights after `steps` steps of w ← w − step × ((G + diag(ridge)) w − b), by repeated
/// squaring of that affine map. `moments` is G bordered by b.
ExtendedVector exact_steps(const ExtendedMatrix& moments, std::span<const double> ridge,
                           double step, std::span<const double> start, Index steps, int threads);

/// A lower bound on the least eigenvalue of G + diag(ridge), within a factor of its size.
double least_curvature(const ExtendedMatrix& moments, std::span<const double> ridge, int threads);

}  // namespace talweg
