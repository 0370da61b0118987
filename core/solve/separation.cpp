#include "core/solve/separation.hpp"

namespace talweg {
namespace {

/// Of the changes that a direction makes to the margins.
Extremes extremes_along(const Objective& objective, const ExtendedVector& direction) {
  return objective.problem.data.extremes({objective.basis,
                                          objective.coordinates.in_basis(direction), objective.loss,
                                          Arithmetic::float64, true});
}

/// Without the parts that a penalty or a bound keeps from growing for ever.
ExtendedVector unopposed(const Objective& objective, ExtendedVector direction) {
  const Penalty& penalty = objective.problem.penalty;
  // The intercept is last, since it depends on the slopes.
  for (Index j = objective.size() - 1; j >= 0 && penalty.active(); --j) {
    const bool slope = j >= objective.basis.first_slope();
    const DoubleDouble part =
        slope ? direction[j] : objective.coordinates.in_monomials(direction)[0];
    const auto [lower, upper] = objective.bounds(j);
    if ((slope && !penalty.spares(j)) || std::isfinite(part.hi < 0 ? lower : upper))
      direction[j] -= part;
  }
  return direction;
}

}  // namespace

bool shows_separation(Optimum& optimum, const Step& step, const Convergence& convergence) {
  // Toward no optimum, each of Newton's steps divides the gap by about e. Looking costs two passes.
  const bool due = convergence.closed || (optimum.steps >= 6 && optimum.steps % 3 == 0);
  if (!(convergence.gap_ratio > 0.1) || !due) return false;
  ExtendedVector direction = unopposed(*optimum.objective, optimum.iterate.coefficients);
  const Extremes whole = extremes_along(*optimum.objective, direction);
  if (whole.closed == 0 && whole.open > 0) {
    optimum.recession = std::move(direction);
    return true;
  }
  // A far outlier makes the first steps look the same, until its own loss is spent.
  direction = unopposed(*optimum.objective, step.change);
  const Extremes change = extremes_along(*optimum.objective, direction);
  if (!(change.open >= 0.5 && change.closed <= (optimum.steps < 70 ? 1e-14 : 1e-9) * change.open))
    return false;
  optimum.recession = std::move(direction);
  return true;
}

bool proves_optimum(const Optimum& optimum, const Step& step, bool fresh_hessian) {
  const Objective& objective = *optimum.objective;
  // No term's value exceeds its norm, over the root of the least weight.
  const ExtendedVector change = objective.coordinates.in_basis(step.change);
  double bound = 0;
  for (Index j = 0; j < objective.size(); ++j)
    bound += std::abs(change[j].hi) * objective.terms[j].norm;
  return bound <= 0.01 * std::sqrt(objective.problem.min_weight) ||
         extremes_along(objective, step.change).open <= (fresh_hessian ? 0.25 : 1e-4);
}

bool has_lost_rank(const Optimum& optimum) {
  const Objective& objective = *optimum.objective;
  const bool by_active_set = optimum.plan.direction == Direction::proximal;
  if (optimum.plan.hessian != Arithmetic::double_double ||
      (by_active_set ? optimum.solver->undetermined.empty()
                     : optimum.solver->rank == objective.size()))
    return false;
  Sums unweighted = objective.problem.data.evaluate(
      {objective.basis, {}, {}, Arithmetic::double_double}, optimum.plan.curvature());
  if (by_active_set)
    return active_set_solver(objective, std::move(unweighted.extended_gram))->rank ==
           objective.size();
  return optimum.solver->rank < cholesky_solver(objective, optimum.plan, unweighted)->rank;
}

}  // namespace talweg
