#include "core/objective/survey.hpp"

#include "core/base/across_ranks.hpp"
#include "core/dataset/loaded_rows.hpp"
#include "core/objective/stable_basis.hpp"
#include "core/solve/directions/standardised_blocks.hpp"

namespace talweg {
namespace {

/// The target, for the column kNone.
bool all_zero(const Problem& problem, Index column) {
  bool found = false;
  problem.design.for_each_block([&](const RowBlock& block) {
    for (Index row = 0; row < block.columns.rows && !found; ++row) {
      found = (column == kNone ? block.target[row] : block.columns(row, column)) != 0 &&
              block.weight(row) > 0;
    }
  });
  return !on_any(problem.ranks(), found);
}

bool well_scaled(const Problem& problem, double squares, double shift, Index column) {
  if (squares == 0)
    return shift != 0 || (problem.design.row_count() > 0 && all_zero(problem, column));
  const double mean_square = squares / problem.total_weight;
  return mean_square >= 1e-100 && mean_square <= 1e100;
}

/// Returns false if the frame is badly scaled.
bool survey_linear(const Problem& problem, Survey& result) {
  const Index size = problem.size();
  const Audit packed = problem.add_up(3 * size, [&](const RowBlock& block) {
    TermMoments moments = problem.host().term_moments(block, result.frame->basis);
    std::vector<double>& all = moments.at_zero.gradient;
    all.insert(all.end(), moments.sums.begin(), moments.sums.end());
    all.insert(all.end(), moments.squares.begin(), moments.squares.end());
    return Audit{{.loss = moments.at_zero.loss}, to_extended(all)};
  });
  result.at_zero =
      Pass{{packed.totals, {packed.gradient.begin(), packed.gradient.begin() + size}}, {}};
  const bool sound = describe_terms(
      problem, *result.frame, packed.totals.loss,
      [&](Index i, Index j) { return packed.gradient[(i == j ? 2 : 1) * size + j].hi; });
  // A column's own shift leaves little to cancel.
  result.frame->statistics.accurate = true;
  return sound;
}

bool survey_products(const Problem& problem, Frame& frame) {
  const Sums sums = LoadedRows(problem, frame.basis, {})
                        .evaluate(std::vector<double>(problem.size()), Gram::full);
  return describe_terms(problem, frame, sums.loss,
                        [&](Index i, Index j) { return sums.gram[i * problem.size() + j]; }) &&
         (frame.statistics.accurate || !problem.penalty.active());
}

}  // namespace

bool describe_terms(const Problem& problem, Frame& frame, double loss,
                    const std::function<double(Index, Index)>& gram) {
  const Basis& basis = frame.basis;
  frame.statistics = term_statistics(
      problem, basis, frame.coordinates, [&](Index i, Index j) { return to_extended(gram(i, j)); },
      kEpsilon);
  for (Index j = basis.first_slope(); j < basis.size(); ++j) {
    // A sample can hide a column's rarer values, and with them the need for its higher powers.
    if (gram(j, j) == 0 && !basis.linear()) return false;
    if (!well_scaled(problem, gram(j, j), basis.terms[j].shift, basis.terms[j].column))
      return false;
  }
  return well_scaled(problem, loss, basis.target_shift, kNone);
}

ExtendedVector describe_terms_exactly(const Problem& problem, Frame& frame) {
  ExtendedVector gram = problem.extended_gram(frame.basis);
  frame.statistics = term_statistics(
      problem, frame.basis, frame.coordinates,
      [&](Index i, Index j) { return gram[i * problem.size() + j]; }, kExtendedEpsilon);
  return gram;
}

Survey survey(const Problem& problem) {
  const auto start = [&](Scan scan) {
    return Survey{std::make_unique<Frame>(stable_basis(problem, scan), problem.penalty.active()),
                  {}};
  };
  if (problem.design.terms.linear()) {
    Survey result = start(Scan::sample);
    if (!survey_linear(problem, result)) survey_linear(problem, result = start(Scan::all_rows));
    return result;
  }
  if (problem.wide() && problem.penalty.active()) {
    Survey result = start(Scan::all_rows);
    for_each_standardised_block(problem, *result.frame, [](const RowBlock&) {});
    return result;
  }
  Survey result = start(Scan::sample);
  if (survey_products(problem, *result.frame)) return result;
  result = start(Scan::all_rows);
  describe_terms_exactly(problem, *result.frame);
  return result;
}

}  // namespace talweg
