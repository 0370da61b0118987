#pragma once

#include <numeric>

#include "core/batch/fold.hpp"
#include "core/batch/gram_path.hpp"

namespace talweg {

/// Whether candidates are scored from Gram matrices, and whether one pass makes those of all folds.
bool scores_from_sums(const Problem& whole, const Folds& folds);
bool sums_folds_together(const Problem& whole, const Folds& folds);

/// Each fold trains on about as many rows as there are terms, or more.
bool determined_in_folds(const Problem& whole, const Folds& folds, const TuneOptions& lists);

/// Fits and scores candidates of one degree in every fold.
class FoldRunner {
 public:
  /// `report` is called with each count of fits finished, and returns false to stop. Any `sums`
  /// are of these terms and perhaps more.
  FoldRunner(const Folds& folds, const Design& whole, Dataset& data, const FitOptions& options,
             bool keep_models, std::function<bool(Index)> report, const FoldSums* sums = nullptr);
  FoldRunner(const FoldRunner&) = delete;
  FoldRunner& operator=(const FoldRunner&) = delete;

  /// Fills in the statuses, and the fold errors that are not yet there. Returns false if it was
  /// stopped. Candidates that differ only in λ must stand together, the largest first.
  bool run(std::span<Candidate> candidates);

  /// Held-out rows that had a level which their fold's model had not seen.
  Index unscored_rows() const { return std::reduce(unscored_rows_.begin(), unscored_rows_.end()); }

  /// Of each fold whose rows were looked at.
  const Vector& held_out_weights() const { return held_out_weights_; }

 private:
  void make_grams();
  bool run_together(std::span<Candidate> path);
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
  const FoldSums* sums_;
  std::vector<std::unique_ptr<GramFold>> grams_;  ///< Kept for a path that goes on.
  Vector held_out_weights_;
  std::vector<Index> unscored_rows_;  ///< In each fold.
};

}  // namespace talweg
