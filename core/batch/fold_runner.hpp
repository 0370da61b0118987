#pragma once

#include <numeric>

#include "core/batch/folds.hpp"
#include "core/solve/problem.hpp"

namespace talweg {

struct GramFold;
class KernelPath;

/// Fits and scores the candidates of one degree in every fold.
class FoldRunner {
 public:
  /// Candidates that differ only in λ must stand together, the largest first. `report` is called
  /// with each count of fits finished, and returns false to stop.
  FoldRunner(const Folds& folds, Executor& executor, const FitOptions& options, bool keep_models,
             std::span<Candidate> candidates, std::function<bool(Index)> report);

  /// Fills in the statuses and fold errors. Returns false if it was stopped.
  bool run(const Design& whole);

  /// Held-out rows that had a level which their fold's model had not seen.
  Index unscored_rows() const { return std::reduce(unscored_rows_.begin(), unscored_rows_.end()); }

 private:
  bool needs_only_products() const;
  bool uses_grams(const Design& whole) const;
  bool run_grams(std::span<const GramFold> grams, int first_fold);
  /// Returns how many it solved.
  Index solve_ridges(int fold, KernelPath path);
  bool run_shared_kernel(const Design& whole);
  bool run_kernels(const Design& whole);
  bool run_optima(int fold, Problem& problem, const Design& held_out);
  bool run_plain(int fold, Problem& problem, const Design& held_out);
  void score(Candidate& candidate, int fold, Model model, const Design& held_out) const;
  bool pending(const Candidate& candidate, int fold) const;
  bool any_pending(int fold) const;

  const Folds& folds_;
  Executor& executor_;
  FitOptions options_;
  bool keep_models_;
  std::span<Candidate> candidates_;
  std::function<bool(Index)> report_;
  std::vector<Index> unscored_rows_;  ///< In each fold.
};

}  // namespace talweg
