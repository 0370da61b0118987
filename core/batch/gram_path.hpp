#pragma once

#include "core/batch/folds.hpp"
#include "core/solve/directions/local_model.hpp"

namespace talweg {

/// Sums of squared loss at zero, over some rows.
struct PartSums {
  Sums sums;
  Index rows = 0;
  double weight = 0;
};

/// All that squared loss needs of one fold, with no row.
struct GramFold {
  Design shape;  ///< The terms, without their rows.
  Basis basis;
  PartSums training;
  PartSums held_out;
};

/// From one pass over the rows. Each training matrix is the sum of the other folds', never the
/// total less its own: one huge held-out value would swamp that.
std::vector<GramFold> gram_folds(const Problem& whole, const Folds& partition);

GramFold gram_fold(const Problem& training, const Design& held_out);

/// Solves one fold for one penalty after another, each from the last.
class GramPath {
 public:
  GramPath(const GramFold& fold, const FitOptions& options);

  /// The held-out mean squared error. Nothing if the matrices do not hold enough of its digits.
  std::optional<double> solve(const Penalty& penalty);
  Model model() const;

 private:
  /// The pass that the rows would give, and what its rounding is relative to.
  std::pair<Pass, double> pass_over(const Sums& sums) const;

  const GramFold& fold_;
  FitOptions options_;
  Executor executor_;
  Problem problem_;
  Frame frame_;
  std::unique_ptr<LocalModel> model_;
  ExtendedVector state_;
};

}  // namespace talweg
