#pragma once

#include <algorithm>
#include <cmath>

namespace talweg {

/// l1 |u| + lp |u|ᵖ / p, for one coefficient u. With p = 1, `lp` is 0.
struct TermPenalty {
  double l1 = 0;
  double lp = 0;
  double p = 2;

  /// lp × size^(p − 1)
  double smooth_slope(double size) const {
    return lp == 0 ? 0 : lp * (p == 2 ? size : std::pow(size, p - 1));
  }
  double value(double u) const { return std::abs(u) * (l1 + smooth_slope(std::abs(u)) / p); }
  /// For u other than 0.
  double slope(double u) const { return std::copysign(l1 + smooth_slope(std::abs(u)), u); }
  double curvature(double u) const {
    return p == 2 || lp == 0 ? lp : (p - 1) * lp * std::pow(std::abs(u), p - 2);
  }

  /// The u at which the slope is v. Infinite if there is none.
  double where_slope(double v) const {
    const double excess = std::abs(v) - l1;
    if (excess <= 0) return 0;
    return std::copysign(lp == 0  ? HUGE_VAL
                         : p == 2 ? excess / lp
                                  : std::pow(excess / lp, 1 / (p - 1)),
                         v);
  }

  /// P(u) + P*(v) − u v, which is 0 only where v is a slope at u.
  double mismatch(double u, double v) const {
    if (p == 2 && l1 == 0 && lp > 0)
      return (lp * u - v) / lp * (lp * u - v) / 2;  // Nothing cancels.
    const double excess = std::abs(v) - l1;
    const double conjugate = excess <= 0 ? 0
                             : lp == 0   ? HUGE_VAL
                                         : excess * std::abs(where_slope(v)) * (1 - 1 / p);
    return std::max(0.0, value(u) - u * v + conjugate);
  }

  /// The same penalty on u × factor, as a function of u.
  TermPenalty on_multiple(double factor) const {
    return {l1 * factor, lp == 0 ? 0 : lp * (p == 2 ? factor * factor : std::pow(factor, p)), p};
  }
};

struct Penalty {
  double lambda = 0;
  double p = 2;
  double l1_ratio = 0;

  bool active() const { return lambda > 0; }
  /// Ridge, or none.
  bool quadratic() const { return lambda == 0 || (p == 2 && l1_ratio == 0); }
  double l1_share() const { return p == 1 ? 1 : l1_ratio; }
  /// It sets coefficients to exactly 0.
  bool sparse() const { return active() && l1_share() > 0; }

  /// On a standardised coefficient, beside a sum of losses that is `divisor` times J's, in which
  /// the target was multiplied by `target_scale`.
  TermPenalty beside_sum(double divisor, double target_scale) const {
    const double strength = lambda * divisor;
    return {strength * l1_share() * target_scale,
            strength * (1 - l1_share()) * std::pow(target_scale, 2 - p), p};
  }
};

}  // namespace talweg
