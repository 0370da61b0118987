#pragma once

#include "core/solve/directions/kept_factor.hpp"

namespace talweg {

/// A point on the way to the minimum of a quadratic plus a penalty on each coordinate.
struct SeparablePoint {
  Vector position;
  Vector slope;  ///< The quadratic's gradient there.
  /// From the start. It keeps digits that are below the last of the position's.
  Vector movement;
};

/// Coordinate descent while that is quick, then Newton's method on the terms in use, and last,
/// proximal-point semismooth Newton, whose count of steps does not grow with the condition.
class SeparableSolver {
 public:
  explicit SeparableSolver(const Problem& problem) : problem_(problem) {}

  /// Moves `point` until the optimality conditions hold to rounding.
  void minimise(SlopeHessian& hessian, std::span<const TermPenalty> penalties,
                SeparablePoint& point);

  /// The next call has another Hessian.
  void forget_hessian() { factor_.reset(); }

  /// Of the last system that was factorised.
  double condition() const { return condition_; }

 private:
  class Solve;

  const Problem& problem_;
  double sigma_ = 0;  ///< The proximal point's σ at the end of the last solve that needed one.
  double condition_ = 1;
  std::optional<KeptFactor> factor_;  ///< While Newton's method on the terms in use does well.
};

}  // namespace talweg
