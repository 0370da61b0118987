#include "core/base/across_ranks.hpp"
#include "core/dataset/claims.hpp"

namespace talweg {
namespace {

/// A batch's fits have no bound on rounding of their own, so this one is generous.
constexpr double kBatchError = 1e-9;

bool within(double claimed, double found, double size) {
  return !std::isfinite(found + size) || std::abs(claimed - found) <= kBatchError * size;
}

/// What the rounding of a fit's residuals is relative to, in the 2-norm over the rows.
double margin_size(const Point& point, const Reference& reference, const RowTotals& totals) {
  double size = std::sqrt(totals.target_squares) + totals.absolute / std::sqrt(totals.weight);
  for (Index j = 0; j < std::ssize(point.coefficients); ++j)
    size += std::abs(point.coefficients[j].hi) * reference.norm(j);
  return size;
}

}  // namespace

void BatchFitClaim::recompute(const Point& point, ResidentRows& slice, Index first_row) {
  const std::vector<double> coefficients = to_double(point.coefficients);
  const Batch batch{point.basis,  point.loss, {&fit, 1},
                    coefficients, true,       rows_before + first_row};
  found += slice.evaluate_batch(batch);
  if (claimed_score) found_score += slice.score_batch(batch, {directions, factors})[0];
}

bool BatchFitClaim::holds(const Point& point, const Reference& reference, Ranks* ranks) const {
  if (total_of(ranks, std::ssize(found.totals)) == 0) return true;
  const RowTotals totals = merged(ranks, found.totals.empty() ? RowTotals{} : found.totals[0]);
  const double size = margin_size(point, reference, totals);
  if (claimed_score) {
    const BatchScore all = merged(ranks, found_score);
    const Score& score = claimed_score->score;
    const double room = std::pow(1 - all.max_leverage, -2);
    return within(claimed_score->max_leverage, all.max_leverage, 100) &&
           within(score.weight, all.score.weight, all.score.weight) &&
           within(score.deviance, all.score.deviance, room * size * size) &&
           within(std::sqrt(score.squares), std::sqrt(all.score.squares), room * size * size);
  }
  std::vector<double> gradient = found.gradients;
  gradient.resize(point.basis.size());
  gradient = added(ranks, std::move(gradient));
  for (Index j = 0; j < std::ssize(gradient); ++j) {
    if (!within(claimed.gradients[j], gradient[j], reference.norm(j) * size)) return false;
  }
  const RowTotals& given = claimed.totals[0];
  return given.weight == 0 ||
         (within(given.weight, totals.weight, totals.weight) &&
          within(given.loss, totals.loss, std::abs(totals.loss) + size * size) &&
          within(given.target, totals.target, size * std::sqrt(totals.weight)) &&
          within(given.target_squares, totals.target_squares, totals.target_squares));
}

}  // namespace talweg
