#pragma once

#include "core/solve/optimum.hpp"
#include "core/solve/quantile/held_rows.hpp"

namespace talweg {

/// Sums are of the pinball loss, in the units of the basis's target.
struct InteriorAnswer {
  Status status = Status::not_converged;
  ExtendedVector coefficients;
  Index steps = 0;
  Vector gaps;  ///< Before each step, and at the end.
  Plan plan;
  /// The terms that the held rows leave open.
  std::vector<Index> undetermined;
};

/// `rough` stops at about three digits of the objective, with no proof.
enum class Goal { rough, exact };

/// Minimises the held rows' pinball loss, plus the other rows' linear loss and the penalty, from a
/// start within the bounds. It runs on `cpu`, which counts the passes.
InteriorAnswer minimise_pinball(const Objective& objective, const HeldPart& part, Executor& cpu,
                                const ExtendedVector& start, Goal goal, Index max_steps);

}  // namespace talweg
