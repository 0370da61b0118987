#pragma once

#include <numeric>

#include "core/batch/fold.hpp"
#include "core/batch/gram_path.hpp"

namespace talweg {

/// Fits and scores candidates of one degree in every fold.
class FoldRunner {
 public:
  /// `report` is called with each count of fits finished, and returns false to stop.
  FoldRunner(const Folds& folds, const Design& whole, Dataset& data, const FitOptions& options,
             bool keep_models, std::function<bool(Index)> report);
  FoldRunner(const FoldRunner&) = delete;
  FoldRunner& operator=(const FoldRunner&) = delete;

  /// Fills in the statuses and fold errors. Returns false if it was stopped. Candidates that differ
  /// only in λ must stand together, the largest first.
  bool run(std::span<Candidate> candidates);

  /// Held-out rows that had a level which their fold's model had not seen.
  Index unscored_rows() const { return std::reduce(unscored_rows_.begin(), unscored_rows_.end()); }

 private:
  bool run_fold(int index, Fold& fold, bool from_grams);
  bool run_grams(std::span<const std::unique_ptr<GramFold>> grams, int first_fold);
  bool run_kernels();
  bool run_optima(int index, Fold& fold, Problem& problem);
  bool run_plain(int index, Fold& fold, Problem& problem, std::span<Candidate> batch);
  void score(Candidate& candidate, int index, Fold& fold, Model model) const;
  /// Whether the CPU checks the next fit in full.
  bool samples_next_fit();
  bool any_pending(int fold) const;

  const Folds& folds_;
  FitOptions options_;
  Problem whole_;
  bool keep_models_;
  std::function<bool(Index)> report_;
  std::span<Candidate> candidates_;
  GramFolds grams_;                   ///< Kept for a path that goes on.
  std::vector<Index> unscored_rows_;  ///< In each fold.
  std::uint64_t fits_ = 0;
};

}  // namespace talweg
