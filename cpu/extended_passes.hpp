#pragma once

#include "cpu/kernels/tile.hpp"
#include "cpu/machine.hpp"
#include "talweg/backend/sums.hpp"

namespace talweg::cpu {

/// As in Passes.
Sums extended_gradient(const Machine& machine, const RowSource& source,
                       const DoubleDouble* coefficients, double* margins);
Sums extended_curvature(const Machine& machine, const RowSource& source, SecondOrder order);

/// Moments that stand one kind after the other.
inline Sums as_moments(std::span<const DoubleDouble> both) {
  const auto middle = both.begin() + std::ssize(both) / 2;
  return {.term_sums = {both.begin(), middle}, .term_squares = {middle, both.end()}};
}

}  // namespace talweg::cpu
