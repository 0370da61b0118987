#pragma once

#include "talweg/backend/backend.hpp"
#include "tests/support/data.hpp"

// The seam's operations spelt out as plain loops in long double.
namespace talweg::test {

struct RoundedSums {
  double loss = 0;
  Vector gradient;
  Vector gram;
};

/// A backend's answer, in the same form.
inline RoundedSums sums_on(ResidentRows& rows, const Basis& basis, LossFunction loss,
                           std::span<const double> coefficients, Curvature curvature = {}) {
  Sums sums = rows.evaluate({basis, to_extended(coefficients), loss}, curvature);
  return {sums.totals.loss, to_double(sums.gradient), std::move(sums.gram)};
}

inline constexpr Curvature kGram{SecondOrder::gram};
inline constexpr Curvature kRoughGram{SecondOrder::gram, Arithmetic::float32};

RoundedSums sums_by_hand(const RowBlock& rows, const Basis& basis, LossFunction loss,
                         std::span<const double> weights, bool gram);

/// By bisection.
double proximal_by_hand(double value, double l1, double lp, double p);

/// Evaluate, then step, `steps` times.
void advance_by_hand(const RowBlock& rows, const Basis& basis, LossFunction loss, Run& run,
                     Index steps);

Quadratic quadratic_by_hand(const RowBlock& rows, const Basis& basis);

}  // namespace talweg::test
