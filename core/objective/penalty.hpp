#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "talweg/backend/scalar_maths.hpp"
#include "talweg/matrix_view.hpp"

namespace talweg {

/// l1 |u| + lp |u|ᵖ / p, for one coefficient u from `lower` to `upper`. With p = 1, `lp` is 0.
struct TermPenalty {
  double l1 = 0;
  double lp = 0;
  double p = 2;
  double lower = -HUGE_VAL;
  double upper = HUGE_VAL;

  /// It is 0 everywhere within the bounds.
  bool absent() const { return l1 == 0 && lp == 0; }
  bool bounded() const { return lower > -HUGE_VAL || upper < HUGE_VAL; }
  /// Its slope or its curvature is undefined at 0.
  bool kinked() const { return l1 > 0 || (p < 2 && lp > 0); }
  double clamp(double u) const { return std::clamp(u, lower, upper); }
  /// At a kink or a bound, where Newton's method cannot move u.
  bool pinned(double u) const { return u <= lower || u >= upper || (u == 0 && kinked()); }
  /// The ends of the smooth stretch about a u that is not pinned.
  std::pair<double, double> smooth_around(double u) const {
    return {kinked() && u > 0 ? std::max(lower, 0.0) : lower,
            kinked() && u < 0 ? std::min(upper, 0.0) : upper};
  }

  /// lp × size^(p − 1)
  double smooth_slope(double size) const {
    return lp == 0 ? 0 : lp * (p == 2 ? size : std::pow(size, p - 1));
  }
  double value(double u) const { return std::abs(u) * (l1 + smooth_slope(std::abs(u)) / p); }
  /// For u other than a kink.
  double slope(double u) const { return std::copysign(l1 + smooth_slope(std::abs(u)), u); }
  double curvature(double u) const {
    return p == 2 || lp == 0 ? lp : (p - 1) * lp * std::pow(std::abs(u), p - 2);
  }

  /// The subgradient at u that is nearest to v.
  double nearest_slope(double u, double v) const {
    if (lower == upper) return v;
    const double inside = u == 0 ? std::clamp(v, -l1, l1) : slope(u);
    return u <= lower ? std::min(v, inside) : u >= upper ? std::max(v, inside) : inside;
  }

  /// The u at which v is a subgradient. Infinite if there is none.
  double where_slope(double v) const {
    const double excess = std::abs(v) - l1;
    if (excess <= 0) return clamp(0);
    return clamp(std::copysign(lp == 0  ? HUGE_VAL
                               : p == 2 ? excess / lp
                                        : std::pow(excess / lp, 1 / (p - 1)),
                               v));
  }

  /// The u that minimises (u − from)² / 2 + step × the penalty.
  double proximal(double from, double step) const {
    return clamp(scalar::proximal_step(from, step * l1, step * lp, p));
  }

  /// P(u) + P*(v) − u v, which is 0 only where v is a subgradient at u.
  double mismatch(double u, double v) const {
    if (const double best = bounded() ? where_slope(v) : NAN;
        std::isfinite(best) && (best == lower || best == upper))
      return std::max(0.0, value(u) - value(best) - v * (u - best));
    if (p == 2 && l1 == 0 && lp > 0)
      return (lp * u - v) / lp * (lp * u - v) / 2;  // Nothing cancels.
    const double excess = std::abs(v) - l1;
    const double conjugate = excess <= 0 ? 0
                             : lp == 0   ? HUGE_VAL
                                         : excess * std::abs(where_slope(v)) * (1 - 1 / p);
    return std::max(0.0, value(u) - u * v + conjugate);
  }

  /// The same penalty on u × multiple, times `factor`, as a function of u. It has no bounds.
  TermPenalty on_multiple(double multiple, double factor = 1) const {
    if (factor == 0) return {};
    const double power = p == 2 ? multiple * multiple : lp == 0 ? 0 : std::pow(multiple, p);
    return {l1 * multiple * factor, lp == 0 ? 0 : lp * power * factor, p};
  }
};

/// All of J but the loss. A bound is a penalty too: one that is infinite beyond it.
struct Penalty {
  double lambda = 0;
  double p = 2;
  double l1_ratio = 0;
  /// What λ is multiplied by, for each coefficient. Empty means all 1. The intercept's is unused.
  std::vector<double> factors;
  /// For each coefficient as written, in the data's units. Both are empty if none is bounded.
  std::vector<double> lower;
  std::vector<double> upper;
  /// Unless it is 0, there is an intercept in every this many coefficients, as in a multinomial.
  Index intercept_period = 0;

  bool bounded() const { return !lower.empty(); }
  bool bounded(Index j) const { return bounded() && (lower[j] > -HUGE_VAL || upper[j] < HUGE_VAL); }
  double factor(Index j) const {
    return intercept_period > 0 && j % intercept_period == 0 ? 0 : factors.empty() ? 1 : factors[j];
  }
  /// It has no factors and no bounds.
  bool uniform() const { return factors.empty() && !bounded(); }

  bool active() const { return lambda > 0 || bounded(); }
  /// Ridge, or none.
  bool quadratic() const { return !bounded() && (lambda == 0 || (p == 2 && l1_ratio == 0)); }
  double l1_share() const { return p == 1 ? 1 : l1_ratio; }
  /// Its l1 part sets coefficients to exactly 0.
  bool sparse() const { return lambda > 0 && l1_share() > 0; }
  /// λ does not act on that slope.
  bool spares(Index j) const { return lambda == 0 || factor(j) == 0; }
  /// So the data must determine some slopes, and may leave them no optimum.
  bool spares_any() const { return lambda == 0 || std::ranges::contains(factors, 0.0); }

  /// Takes another's λ, p and l1 ratio, and keeps its own factors and bounds.
  void set_strength(const Penalty& other) {
    lambda = other.lambda;
    p = other.p;
    l1_ratio = other.l1_ratio;
  }

  /// On a standardised coefficient with a factor of 1, beside a sum of losses that is `divisor`
  /// times J's, in which the target was multiplied by `target_scale`.
  TermPenalty beside_sum(double divisor, double target_scale) const {
    if (lambda == 0) return {};
    const double strength = lambda * divisor;
    const double units = p == 2 || l1_share() == 1 ? 1 : std::pow(target_scale, 2 - p);
    return {strength * l1_share() * target_scale, strength * (1 - l1_share()) * units, p};
  }
};

}  // namespace talweg
