#pragma once

#include <memory>

#include "core/objective/objective.hpp"
#include "core/solve/directions/factor.hpp"
#include "core/solve/plan.hpp"

namespace talweg {

/// Some coefficients, and the sums over the rows there.
struct Iterate {
  ExtendedVector coefficients;  ///< The solver's.
  ExtendedVector in_basis;      ///< Empty means all zero.
  Sums sums;
  Arithmetic arithmetic = Arithmetic::float64;

  Point point(const Objective& objective) const {
    return {objective.basis, in_basis, objective.loss, arithmetic};
  }
};

/// To the minimum of the loss's quadratic model plus the penalty.
struct Step {
  ExtendedVector change;
  double gap = 0;        ///< How far the iterate's objective is above the least.
  double gap_floor = 0;  ///< What rounding alone puts in the gap.
  /// The model has changed, so the step's length says nothing of convergence.
  bool new_model = false;
  bool slow = false;  ///< A surer plan would have cost less.
};

struct Elimination;

/// Holds a Hessian in some form, and finds steps with it.
class DirectionSolver {
 public:
  virtual ~DirectionSolver() = default;

  /// Each step is taken to have been followed.
  virtual Step solve(const Iterate& iterate) = 0;

  /// The factor of the Gram matrix, if there is one.
  virtual const Factor* gram_factor() const { return nullptr; }

  /// What is left of the Hessian, if its levels are eliminated.
  virtual const Elimination* elimination() const { return nullptr; }

  /// The 2-norm over the rows of what each coefficient multiplies.
  std::vector<double> norms;
  /// By how much a step can magnify relative errors in the Hessian.
  double condition = 1;
  Index rank = 0;
  /// Terms whose coefficients the data do not determine.
  std::vector<Index> undetermined;
  /// Changes of the coefficients that change no prediction, besides those of constant terms.
  std::vector<ExtendedVector> null_space;
};

// The solvers. Each is null if its plan is not sure enough for the problem, which is never so
// in double-double. Those that need a Gram matrix take it out of the sums.

/// For ridge or no penalty. Of equally good fits, it steps to the one with the least coefficients.
/// Throws InputError if a ridge penalty is too small to be told from none.
std::unique_ptr<DirectionSolver> cholesky_solver(const Objective& objective, const Plan& plan,
                                                 Sums& sums);

/// The same for squared loss with more terms than rows, from Z Zᵀ in place of Zᵀ Z.
std::unique_ptr<DirectionSolver> dual_solver(const Objective& objective, const Plan& plan);

/// For ridge, or sparse rows with no penalty. It never forms the Hessian: each product with that is
/// a pass over the rows.
std::unique_ptr<DirectionSolver> conjugate_gradient_solver(const Objective& objective,
                                                           const Iterate& iterate);

/// The same for a multinomial, with ridge or no penalty. A part of its Hessian preconditions.
std::unique_ptr<DirectionSolver> multinomial_solver(const Objective& objective,
                                                    const Iterate& iterate);

/// For terms that are mostly levels. It holds only the entries of the Hessian that are not zero.
std::unique_ptr<DirectionSolver> elimination_solver(const Objective& objective,
                                                    const Iterate& iterate);

/// For any penalty, which it reads at each step, so that one solver serves a whole path. Its gap is
/// a duality gap.
std::unique_ptr<DirectionSolver> proximal_solver(const Objective& objective, const Plan& plan,
                                                 Iterate& iterate);

/// What the proximal solver becomes in double-double, for terms that float64 cannot tell apart, or
/// penalties that it cannot tell from zero. It alone can bound the intercept. Until its first step,
/// its `rank` is short of the size only if the terms are dependent and some are unpenalised.
std::unique_ptr<DirectionSolver> active_set_solver(const Objective& objective, ExtendedVector gram);

inline std::unique_ptr<DirectionSolver> make_solver(const Objective& objective, const Plan& plan,
                                                    Iterate& iterate) {
  switch (plan.direction) {
    case Direction::cholesky:
      return cholesky_solver(objective, plan, iterate.sums);
    case Direction::dual:
      return dual_solver(objective, plan);
    case Direction::conjugate_gradients:
      return (objective.basis.stacked() ? multinomial_solver : conjugate_gradient_solver)(objective,
                                                                                          iterate);
    case Direction::elimination:
      return elimination_solver(objective, iterate);
    case Direction::proximal:
      break;
  }
  return proximal_solver(objective, plan, iterate);
}

}  // namespace talweg
