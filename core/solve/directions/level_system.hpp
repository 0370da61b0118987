#pragma once

#include "core/base/vector.hpp"
#include "core/objective/problem.hpp"
#include "core/solve/directions/sparse_factor.hpp"

namespace talweg {

/// The Hessian by the levels alone. The largest group's block is diagonal, and is eliminated. The
/// rest is left to conjugate gradients: a few steps do where levels mix at random. Where they link
/// only to their neighbours that takes thousands, but then the rest has a sparse factor.
class LevelSystem {
 public:
  /// It leaves out the terms whose `diagonal` is 0.
  LevelSystem(const Problem& problem, Vector diagonal, const std::vector<bool>& in_largest_group,
              std::vector<LevelPair> pairs);

  /// How far to solve. Residuals are measured in the scales of the diagonal.
  struct Accuracy {
    double relative;
    double rounding_squares = 0;  ///< What lies below this is noise, and may have no solution.
  };

  /// Overwrites `width` right-hand sides. Each term's lie together, and `stride` from the next's.
  /// Returns false if it was interrupted, or could not converge.
  bool solve(double* right, Index stride, Index width, Accuracy accuracy);

  /// The levels that were seen to depend on others. Without a factor, only nested ones are.
  std::vector<Index> dependent() const;

 private:
  template <int Width>
  class Solve;

  bool eliminated(Index term) const { return places_[term] == kNone; }
  double step_cost() const;
  bool try_factor(double budget);
  SparseRows reduced_matrix() const;

  const Problem& problem_;
  Vector diagonal_;
  std::vector<std::int32_t> places_;  ///< Of each term among the rest, or kNone.
  std::vector<Index> rest_;
  Vector inverses_;  ///< Of the diagonal, for the eliminated terms. It is 0 for all others.
  /// Each term's entries with the rest, by their places. A pair within the rest is there once.
  SparseRows links_;
  Vector reduced_inverses_;  ///< Of the diagonal that is left. It is 0 where none is.
  double forming_cost_ = 0;
  double last_budget_ = 0;
  std::optional<SparseFactor> factor_;
};

}  // namespace talweg
