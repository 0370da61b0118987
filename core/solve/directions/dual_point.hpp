#pragma once

#include "core/solve/directions/separable.hpp"

namespace talweg {

/// The dual point of a proximal step is the residual after it. An unpenalised term's conjugate is
/// finite only where its slope is exactly 0, or holds it against a bound, so the residual is first
/// made orthogonal to such terms. What that takes then shows in the gap, however small the slopes.
class DualProjection {
 public:
  DualProjection(double max_condition, int threads)
      : max_condition_(max_condition), threads_(threads) {}

  /// Changes the point's slope and movement. Returns false if the terms are too near dependent.
  bool apply(SlopeHessian& hessian, std::span<const TermPenalty> penalties, SeparablePoint& point);

  /// The next call has another Hessian.
  void forget_hessian() { terms_.clear(); }

  /// Of the unpenalised terms that the last call moved.
  double condition() const { return factor_ ? factor_->condition() : 1; }

 private:
  void factorise(SlopeHessian& hessian, std::vector<Index> terms);

  double max_condition_;
  int threads_;
  std::vector<Index> terms_;
  std::unique_ptr<Factor> factor_;
};

}  // namespace talweg
