#pragma once

#include <memory>

#include "core/objective/term_statistics.hpp"
#include "core/solve/directions/factor.hpp"

namespace talweg {

/// One pass over the rows.
struct Pass {
  Audit audit;
  std::vector<double> residuals;  ///< Only for a model that wants them.
};

/// Objectives here are sums over rows, in the units of the basis's target.
struct Proposal {
  ExtendedVector step;
  double penalty = 0;    ///< At the state that the step starts from.
  double gap = 0;        ///< How far that state's objective is above the least.
  double gap_floor = 0;  ///< What rounding alone puts in the gap.
  /// The model has changed, so the step's length says nothing of convergence.
  bool fresh_start = false;
  bool laboured = false;  ///< A model with a Hessian would have cost less.
};

/// A basis, its coordinates, and the statistics of its terms.
struct Frame {
  Frame(Basis stable, bool monomial_state)
      : basis(std::move(stable)), coordinates(basis, monomial_state) {}

  Basis basis;
  Coordinates coordinates;
  TermStatistics statistics;
};

/// The penalised quadratic model of the objective, in a form that can be minimised.
class LocalModel {
 public:
  virtual ~LocalModel() = default;

  /// The step from `state` to the model's minimum. Each proposal is taken to have been followed.
  virtual Proposal propose(const Pass& pass, const ExtendedVector& state) = 0;

  /// It stays right if the problem's λ changes.
  virtual bool follows_penalty() const { return false; }

  virtual bool wants_residuals() const { return false; }

  /// The factor of the Gram matrix, if the model has one.
  virtual const Factor* gram_factor() const { return nullptr; }

  /// The 2-norm over the rows of what each entry of the state multiplies.
  std::vector<double> norms;
  /// By how much the model can magnify relative errors in its Gram matrix.
  double condition = 1;
  Index rank = 0;
  /// Terms whose coefficients the data do not determine.
  std::vector<Index> undetermined;
};

inline InputError penalty_overflow(const Problem& problem, Index term) {
  return InputError{"the penalty on " + problem.design.term_names[term] +
                    " overflows; rescale its columns or lower --lambda"};
}

/// A ridge penalty's curvature in a slope of the state, beside the sum of losses.
inline double ridge_of(const Problem& problem, const Frame& frame, Index term) {
  const double scale = frame.statistics.terms[term].scale;
  const double ridge = problem.penalty.lambda * problem.divisor() * scale * scale;
  if (!std::isfinite(ridge)) throw penalty_overflow(problem, term);
  return ridge;
}

}  // namespace talweg
