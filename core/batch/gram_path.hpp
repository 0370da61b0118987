#pragma once

#include "core/batch/folds.hpp"
#include "core/solve/optimum.hpp"

namespace talweg {

/// All that squared loss needs of one fold, with no row.
class GramFold {
 public:
  /// `like` lends its terms and options.
  GramFold(const Problem& like, const Basis& basis, GramSums training, GramSums held_out);
  GramFold(const GramFold&) = delete;
  GramFold& operator=(const GramFold&) = delete;

 private:
  friend class GramPath;

  GramSums training_;
  GramSums held_out_;
  FitOptions options_;
  std::optional<Problem> problem_;
  std::optional<Objective> objective_;  ///< Unset if the sums are too rough to solve from.
};

using GramFolds = std::vector<std::unique_ptr<GramFold>>;

/// From one pass over the rows. Each training matrix is the sum of the other folds', never the
/// total less its own: one huge held-out value would swamp that.
GramFolds gram_folds(const Problem& whole, int folds);

std::unique_ptr<GramFold> gram_fold(const Problem& training, Dataset& held_out);

/// Solves one fold for one penalty after another, each from the last. Several may run at once.
class GramPath {
 public:
  explicit GramPath(const GramFold& fold) : fold_(fold), problem_(fold.problem_) {}

  /// The held-out mean squared error. Nothing if the matrices do not hold enough of its digits.
  std::optional<double> solve(const Penalty& penalty);
  Model model() const;

 private:
  bool start();

  const GramFold& fold_;
  std::optional<Problem> problem_;
  Optimum optimum_;
};

}  // namespace talweg
