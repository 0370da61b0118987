// Dataset's questions about many fits, or many labels, at once.

#include "core/base/across_ranks.hpp"
#include "core/dataset/dataset.hpp"

namespace talweg {
namespace {

/// Of two answers for one group.
bool same_answer(const SmallProblem& problem, const double* claimed, const double* found) {
  constexpr double kTolerance = 1e-7;
  if (found[SmallProblem::kProved] == 0) return true;  // Rounding can tip that verdict.
  const double squares = found[SmallProblem::kTargetSquares] + std::abs(found[SmallProblem::kLoss]);
  const double weight = found[SmallProblem::kWeight];
  const auto close = [&](Index at, double size) {
    return std::abs(claimed[at] - found[at]) <= kTolerance * (size + std::abs(found[at]));
  };
  bool same = close(SmallProblem::kWeight, 0) && close(SmallProblem::kLoss, kTolerance * squares) &&
              close(SmallProblem::kPenalty, kTolerance * squares) &&
              close(SmallProblem::kTargetSquares, 0) &&
              close(SmallProblem::kTargetCentre, std::sqrt(squares / weight));
  for (Index j = 0; j < problem.size; ++j) {
    const double variance = found[problem.variances() + j];
    same = same && close(SmallProblem::kCentres + j, 1 / std::sqrt(variance * weight)) &&
           close(problem.coefficients() + j, std::sqrt(variance * squares)) &&
           close(problem.variances() + j, 0);
  }
  return same;
}

}  // namespace

Index Dataset::rows_before() {
  if (ranks() == nullptr) return 0;
  if (!rows_before_) {
    census();
    const std::vector<Index> by_rank = joined(ranks(), std::vector{own_rows_});
    rows_before_ = std::reduce(by_rank.begin(), by_rank.begin() + ranks()->rank());
  }
  return *rows_before_;
}

// Beside one more label that is all but certain, a label's slope is exactly minus its weight.
const std::vector<double>& Dataset::weights_of_labels(LossFunction loss) {
  constexpr double kNoRow = 1e-140;
  if (!label_weights_.empty()) return label_weights_;
  ExtendedVector certain(++loss.labels);
  certain.back() = to_extended(1000.0);
  Basis constants{std::vector<Term>(loss.labels), 0, 1, std::vector<int>(loss.labels)};
  std::ranges::iota(constants.labels, 0);
  const Sums sums = evaluate({constants, certain, loss});
  verifier().pin();
  label_weights_ = to_double(std::span(sums.gradient).first(loss.labels - 1));
  for (double& weight : label_weights_)
    weight = -weight > kNoRow * sums.totals.weight ? -weight : 0;
  return label_weights_;
}

BatchSums Dataset::evaluate_batch(Batch batch) {
  const Index before = rows_before();
  BatchSums sums;
  visit_parts([&] { sums = {}; },
              [&](ResidentRows& part, Index first) {
                batch.first_row = before + first;
                sums += part.evaluate_batch(batch);
              });
  sums.gradients.resize(batch.basis.size() * batch.size());
  sums.totals.resize(batch.size());
  return {added(ranks(), std::move(sums.gradients)), merged_each(ranks(), std::move(sums.totals))};
}

void Dataset::spot_check(const Batch& batch, const BatchSums& sums, Index fit) {
  if (!checks()) return;
  const auto first = sums.gradients.begin() + fit * batch.basis.size();
  note_batch_fit(batch, fit,
                 {.claimed = {{first, first + batch.basis.size()}, {sums.totals[fit]}}});
}

std::vector<BatchScore> Dataset::score_batch(const Batch& batch, const Leverages& leverages,
                                             Index all_fits) {
  std::vector<BatchScore> scores;
  visit_parts(
      [&] { scores.assign(batch.size(), {}); },
      [&](ResidentRows& part, Index) { add_each(scores, part.score_batch(batch, leverages)); });
  scores = merged_each(ranks(), std::move(scores));
  for (Index k = 0; k < batch.size() && checks(); ++k) {
    if (!verifier().samples_next(all_fits)) continue;
    note_batch_fit(batch, k,
                   {.claimed_score = scores[k],
                    .directions = {leverages.directions.begin(), leverages.directions.end()},
                    .factors = {leverages.factors.begin(), leverages.factors.end()}});
  }
  return scores;
}

void Dataset::note_batch_fit(const Batch& batch, Index fit, BatchFitClaim claim) {
  const Index size = batch.coefficients.empty() ? 0 : batch.basis.size();
  claim.fit = batch.fits[fit];
  claim.rows_before = rows_before();
  verifier().note_batch_fit(
      selection_,
      {batch.basis, to_extended(batch.coefficients.subspan(fit * size, size)), batch.loss},
      std::move(claim));
}

std::vector<double> Dataset::fit_groups(const SmallFits& fits) {
  const auto on_cpu = [&](const SmallFits& some) {
    return executor_.cpu().load(design_.rows)->fit_groups(some);
  };
  if (!in_one_part()) return on_cpu(fits);
  std::vector<double> answers;
  visit_parts([] {}, [&](ResidentRows& part, Index) { answers = part.fit_groups(fits); });
  const Index size = fits.problem.answer_size();
  for (Index k = 0; k < std::ssize(fits.groups) && checks(); ++k) {
    if (!verifier().samples_next(std::ssize(fits.groups)) || answers[k * size] == 0) continue;
    SmallFits one = fits;
    one.groups = fits.groups.subspan(k, 1);
    if (!same_answer(fits.problem, &answers[k * size], on_cpu(one).data()))
      throw Rejection("a group's fit");
  }
  return answers;
}

}  // namespace talweg
