#pragma once

#include "core/batch/folds.hpp"
#include "core/batch/ridge_system.hpp"

namespace talweg {

/// Ridge's held-out errors from the leverages, for any of the design's targets.
class LeverageScores {
 public:
  LeverageScores(const Problem& whole, const Folds& folds) : whole_(whole), folds_(folds) {}

  /// Whether leaving a row out leaves that penalty as it is, which the closed form needs.
  bool serves(const Penalty& penalty) const;
  /// For each λ, a score for each target, in the data's units. All or none of the λ must be 0. A
  /// score has no weight if it would keep fewer than nine digits, or `report` stopped the work.
  std::vector<Score> run(Vector lambdas, std::span<const BatchFit> targets,
                         const std::function<bool(Index)>& report) const;

 private:
  const Problem& whole_;
  const Folds& folds_;
};

/// Sets a candidate's error, and its standard error, from those of that many rows.
void set_row_errors(const Score& score, double rows, Candidate& candidate);

/// Scores candidates on folds of one row each. For squared loss, it takes time linear in the rows.
/// Returns the rows that could not be scored, or nothing if `report` stopped it.
std::optional<Index> leave_each_out(const Folds& folds, const Problem& whole,
                                    std::span<Candidate> candidates,
                                    const std::function<bool(Index)>& report);

}  // namespace talweg
