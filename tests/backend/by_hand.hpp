#pragma once

#include "talweg/backend/backend.hpp"
#include "tests/support/data.hpp"

// The seam's operations spelt out as plain loops in long double.
namespace talweg::test {

Sums sums_by_hand(const RowBlock& rows, const Basis& basis, LossFunction loss,
                  std::span<const double> weights, bool gram);

/// By bisection.
double proximal_by_hand(double value, double l1, double lp, double p);

/// Evaluate, then step, `steps` times.
void advance_by_hand(const RowBlock& rows, const Basis& basis, LossFunction loss, Run& run,
                     Index steps);

Quadratic quadratic_by_hand(const RowBlock& rows, const Basis& basis);

}  // namespace talweg::test
