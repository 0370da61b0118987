#pragma once

#include "core/solve/directions/direction.hpp"

namespace talweg {

/// Where the automatic method stands, or ended. Sums are in the units of the basis's target.
struct Optimum {
  std::shared_ptr<Objective> objective;
  Plan plan;
  std::shared_ptr<DirectionSolver> solver;  ///< A batch's members may share one, and an objective.
  Iterate iterate;                          ///< The last that was evaluated.
  /// The answer: the iterate's, after one more step if it converged.
  ExtendedVector coefficients;
  Status status = Status::not_converged;
  Index steps = 0;
  double penalty = 0;  ///< At the iterate, as is the gap.
  double gap = 0;
  std::vector<double> gaps;  ///< Before each step.
  /// With no optimum, a direction in which the loss falls for ever, if one was found.
  ExtendedVector recession;
};

/// Without a penalty, terms that far outnumber the rows leave only squared loss a best fit.
bool has_single_optimum(const Problem& problem);

/// The objective at zero, with a first δ if it has one, but no descent.
Optimum unsolved(const Problem& problem);

/// The automatic method: it finds a start, and descends from there. Along a path, `previous` is the
/// optimum for the last λ. A test may force a plan.
Optimum find_optimum(const Problem& problem, std::optional<Index> max_steps, Optimum previous = {},
                     const std::optional<Plan>& forced = {});

}  // namespace talweg
