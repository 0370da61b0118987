#pragma once

#include "core/batch/folds.hpp"
#include "core/objective/problem.hpp"

namespace talweg {

/// Ridge's held-out errors for each of many targets, at the cost of a few matrix products.
class TargetErrors {
 public:
  /// `report` is called with each count of fits finished, and returns false to stop.
  TargetErrors(const Problem& whole, const Folds& folds, bool leave_one_out,
               std::vector<double> lambdas, const std::function<bool(Index)>& report);

  /// Sets the errors of one target's candidates, which have those λ. Returns false if some would
  /// keep too few digits.
  bool score(Index target, std::span<Candidate> candidates) const;

 private:
  void run_folds(const std::function<bool(Index)>& report);
  void run_rows(const std::function<bool(Index)>& report);

  const Problem& whole_;
  const Folds& folds_;
  std::vector<double> lambdas_;
  std::vector<BatchFit> targets_;
  std::vector<std::vector<double>> by_fold_;  ///< For each target, for each λ.
  std::vector<Score> by_row_;                 ///< For each λ, for each target.
};

}  // namespace talweg
