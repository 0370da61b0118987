#pragma once

#include <cmath>

namespace talweg {

/// Of a step in the primal variables, and in the dual ones.
struct StepLengths {
  double primal;
  double dual;
};

/// A row's variables in the interior-point method, or a step of them. Its residual is r = p − q, at
/// the cost τ p + (1 − τ) q. Its dual value u has the slacks a = τ − u and b = 1 − τ + u. All four
/// stay above 0, and at the optimum, p a = q b = 0.
struct Slacks {
  double p = 0;
  double q = 0;
  double a = 0;
  double b = 0;

  /// Where p a = share × μ and q b = (1 − share) × μ.
  static Slacks centred(double residual, double mu, double share) {
    if (residual < 0) {
      const Slacks mirrored = centred(-residual, mu, 1 - share);
      return {mirrored.q, mirrored.p, mirrored.b, mirrored.a};
    }
    const double ratio = residual / mu;
    const double small =
        2 * share / (1 + ratio + std::hypot(1 - ratio, 2 * std::sqrt(ratio * (1 - share))));
    const double below = (1 - share) * mu / (1 - small);
    return {residual + below, below, small, 1 - small};
  }

  double products() const { return p * a + q * b; }
  /// How far u moves with the residual.
  double stiffness() const { return a * b / (p * b + q * a); }

  /// Newton's step toward p a = aim_a and q b = aim_b, given what the coefficients' own step has
  /// `left` of the residual that would meet those.
  Slacks step(double left, double aim_a, double aim_b) const {
    const double rise = stiffness() * left;
    return {(aim_a + p * rise) / a - p, (aim_b - q * rise) / b - q, -rise, rise};
  }

  Slacks after(const Slacks& change, StepLengths length) const {
    return {p + length.primal * change.p, q + length.primal * change.q, a + length.dual * change.a,
            b + length.dual * change.b};
  }
};

}  // namespace talweg
