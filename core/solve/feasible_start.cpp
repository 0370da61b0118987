#include "core/solve/feasible_start.hpp"

#include "core/solve/directions/direction.hpp"
#include "talweg/backend/host_maths.hpp"

namespace talweg {

// It is a bounded least-squares fit to the start's own margins, which need not be finished.
bool make_feasible(const Objective& objective, ExtendedVector& coefficients) {
  constexpr int kRounds = 3;
  const ExtendedVector wanted = coefficients;
  if (!objective.clamp(coefficients)) return false;
  const Problem& problem = objective.problem;
  if (problem.family.quadratic) return true;

  Objective squares(problem, objective);
  squares.loss = {};
  Plan plan = make_plan(problem);
  std::unique_ptr<DirectionSolver> solver;
  for (int round = 0; round < kRounds;) {
    const Point zero{squares.basis, {}, {}, std::max(plan.gradient, plan.hessian)};
    ExtendedVector apart = coefficients;
    add_scaled(apart, -1, wanted);
    Iterate iterate{coefficients,
                    {},
                    problem.data.hessian_product(zero, squares.coordinates.in_basis(apart)),
                    zero.arithmetic};
    if (!solver) {
      Iterate second{.sums = problem.data.evaluate(zero, plan.curvature())};
      solver = make_solver(squares, plan, second);
    }
    const Step step = solver ? solver->solve(iterate) : Step{.slow = true};
    if (step.slow) {
      solver.reset();
      if (!raise_hessian(problem, plan)) break;
    } else {
      add_scaled(coefficients, 1, step.change);
      ++round;
    }
  }
  objective.clamp(coefficients);
  return true;
}

}  // namespace talweg
