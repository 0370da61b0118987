#pragma once

#include <ranges>

#include "core/base/vector.hpp"
#include "core/batch/folds.hpp"
#include "core/solve/optimum.hpp"

namespace talweg {

/// Each fold's held-out sums in one basis, from one pass over the rows.
struct FoldSums {
  FoldSums(const Problem& whole, int folds);

  /// The other folds' sums, never the total less its own: one huge held-out value would swamp that.
  /// They are of the first `size` terms, as are the next.
  GramSums training(int fold, Index size) const;
  GramSums held_out(int fold, Index size) const;

  Basis basis;
  std::vector<GramSums> parts;
};

/// All that squared loss needs of one fold, with no row.
class GramFold {
 public:
  /// `like` lends its terms and options. Those are the first of the sums' terms.
  GramFold(const Problem& like, const FoldSums& sums, int fold);
  /// In a basis from the training rows alone.
  GramFold(const Problem& training, Dataset& held_out);
  /// With no held-out sums, in a basis that was found good for rows much like these.
  GramFold(const Problem& like, const Basis& basis, GramSums training);
  GramFold(const GramFold&) = delete;
  GramFold& operator=(const GramFold&) = delete;

  /// Null if the sums are too rough to solve from.
  const Objective* objective() const { return objective_.get(); }
  const GramSums& training() const { return training_; }
  const GramSums& held_out() const { return held_out_; }
  /// Up to which the sums leave an answer its digits.
  double max_condition() const { return max_condition_; }

  /// Whether it has held-out rows.
  bool scores() const { return held_out_.census.used_rows > 0; }
  /// The held-out mean squared error, given the Gram matrix's product with the coefficients. NaN if
  /// it does not keep ten digits.
  double error_at(std::span<const double> coefficients, std::span<const double> product) const;
  Model model_at(Vector coefficients) const;

 private:
  void describe(const Problem& like, const Basis& basis);

  GramSums training_;
  GramSums held_out_;
  FitOptions options_;
  std::unique_ptr<Problem> problem_;
  std::unique_ptr<Objective> objective_;
  double max_condition_ = HUGE_VAL;
};

/// Coefficients in a fold's basis, which are empty if there is no answer, and their held-out error.
struct FoldAnswer {
  Vector coefficients;
  double error = NAN;
};

inline Penalty penalty_of(const Candidate& candidate) {
  return {candidate.lambda, candidate.p, candidate.l1_ratio};
}

/// The stretches of neighbours that are alike.
template <class Alike>
std::vector<std::span<Candidate>> stretches(std::span<Candidate> candidates, Alike alike) {
  return {std::from_range, candidates | std::views::chunk_by(alike)};
}

/// Those that differ only in a λ above 0.
std::vector<std::span<Candidate>> paths_of(std::span<Candidate> candidates);

/// Gives `take` each candidate's answer in turn, while `proceed` returns true. Several may run at
/// once.
void solve_path(const GramFold& fold, std::span<Candidate> path,
                const std::function<void(Candidate&, FoldAnswer)>& take,
                const std::function<bool()>& proceed);

}  // namespace talweg
