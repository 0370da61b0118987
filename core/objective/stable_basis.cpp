#include "core/objective/stable_basis.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "core/base/threads.hpp"
#include "core/objective/level_terms.hpp"

namespace talweg {
namespace {

/// Up to this many rows are all looked at.
constexpr Index kSmallSample = 8192;

/// The power of two that brings `size` into [1, 2), or 1 for zero.
double unit_scale(double size) {
  return size > 0 ? std::ldexp(1.0, std::clamp(-std::ilogb(size), -1020, 1020)) : 1;
}

/// A column's centre, and half of the farthest distance from it, which cannot overflow.
struct Placement {
  double shift = 0;
  double half_radius = 0;

  void cover(double value) {
    if (std::isfinite(value))  // The sums will show one that is not.
      half_radius = std::max(half_radius, std::abs(value / 2 - shift / 2));
  }

  double scale() const { return unit_scale(half_radius > 0 ? half_radius : std::abs(shift)) / 2; }
};

/// About the sample's weighted median, if there is an intercept.
Placement place(const SampledRows& sample, Index k, bool intercept,
                std::vector<std::pair<double, double>>& scratch) {
  scratch.clear();
  Index zeros = 0;
  while (zeros < sample.rows() && sample.value(zeros, k) == 0) ++zeros;
  if (zeros == sample.rows()) return {};
  double half_weight = 0;
  for (Index row = 0; row < sample.rows(); ++row) {
    if (!std::isfinite(sample.value(row, k))) continue;
    scratch.emplace_back(sample.value(row, k), sample.weight(row));
    half_weight += sample.weight(row) / 2;
  }
  std::ranges::sort(scratch, {}, &std::pair<double, double>::first);
  Placement placement;
  for (auto next = scratch.begin(); intercept && next != scratch.end() && half_weight >= 0;
       ++next) {
    placement.shift = next->first;
    half_weight -= next->second;
  }
  for (const auto& entry : scratch) placement.cover(entry.first);
  return placement;
}

/// A shift fills a sparse column in, so it is kept only where the values lie far from 0.
void keep_sparse(const Problem& problem, std::span<Placement> placements) {
  const auto far = [](const Placement& placement) {
    return std::abs(placement.shift) > 16 * placement.half_radius;
  };
  std::vector<Index> doubtful;
  for (Index j = 0; j < std::ssize(placements); ++j) {
    if (far(placements[j])) doubtful.push_back(j);
  }
  if (!doubtful.empty()) {
    for (const auto& [j, range] : std::views::zip(doubtful, problem.data.ranges(doubtful))) {
      placements[j].cover(range[0].min);
      placements[j].cover(range[0].max);
    }
  }
  for (Placement& placement : placements) {
    if (!far(placement)) placement = {0, placement.half_radius + std::abs(placement.shift) / 2};
  }
}

/// For each stored column, and then the target.
std::vector<Placement> place_columns(const Problem& problem, Scan scan) {
  constexpr Index kMedianSample = 15;
  constexpr Index kStretch = 1024;
  const MatrixView& matrix = problem.design.rows.columns;
  std::vector<Index> columns(matrix.columns + 1);
  std::iota(columns.begin(), columns.end(), 0);
  columns.back() = kTargetColumn;
  std::vector<Index> sampled = columns;
  if (problem.skips_gram()) {  // Only levels that are not shifted exclude each other.
    const std::vector<bool> levels = level_columns(problem.design, 1);
    std::erase_if(sampled, [&](Index column) { return column >= 0 && levels[column]; });
  }
  const SampledRows sample = problem.data.sample(kMedianSample, sampled);
  std::vector<Placement> placements(columns.size());
  for_each_index((sample.width + kStretch - 1) / kStretch, problem.threads(), [&](Index stretch) {
    std::vector<std::pair<double, double>> scratch;
    for (Index k = stretch * kStretch; k < std::min(sample.width, (stretch + 1) * kStretch); ++k) {
      placements[sampled[k] == kTargetColumn ? matrix.columns : sampled[k]] =
          place(sample, k, problem.design.terms.intercept(), scratch);
    }
  });
  if (matrix.compressed()) keep_sparse(problem, std::span(placements).first(matrix.columns));
  if (scan == Scan::sample) return placements;
  const std::vector<std::vector<Range>> ranges = problem.data.ranges(columns);
  for (std::size_t k = 0; k < ranges.size(); ++k) {
    placements[k].cover(ranges[k][0].min);
    placements[k].cover(ranges[k][0].max);
  }
  return placements;
}

/// For each of the columns, values from which to pick nodes: a sample, with the ends of sorted data
/// and the extremes of many stretches, since high powers are largest in the tails.
std::vector<std::vector<double>> node_candidates(const Problem& problem,
                                                 std::span<const Index> columns) {
  constexpr Index kSample = 1024;
  constexpr Index kEdgeRows = 64;
  constexpr Index kStretches = 256;
  const bool all = problem.rows <= kSmallSample;
  const SampledRows sample = problem.data.sample(all ? kSmallSample : kSample, columns, kEdgeRows);
  std::vector<std::vector<Range>> ranges(columns.size());
  if (!all) ranges = problem.data.ranges(columns, kStretches);
  std::vector<std::vector<double>> candidates(columns.size());
  for (Index k = 0; k < sample.width; ++k) {
    candidates[k].reserve(sample.rows() + 2 * ranges[k].size());
    for (Index row = 0; row < sample.rows(); ++row) candidates[k].push_back(sample.value(row, k));
    for (const Range& range : ranges[k])
      candidates[k].insert(candidates[k].end(), {range.min, range.max});
    std::erase_if(candidates[k], [](double x) { return !std::isfinite(x); });
  }
  return candidates;
}

/// The factors of Nₖ₊₁ = Nₖ × (x − zₖ) × scaleₖ, where zₖ is the value at which |Nₖ| is largest,
/// and scaleₖ brings the largest |Nₖ₊₁| near 1.
std::vector<Term> newton_factors(const Problem& problem, Index column, Index degree,
                                 Placement placement, std::vector<double> candidates, Scan scan) {
  for (const double x : candidates) placement.cover(x);
  const double unit = placement.scale();
  std::vector<double> values(candidates.size(), 1.0);
  Basis chain;
  double node = placement.shift;
  bool vanished = false;
  for (Index k = 0; k < degree; ++k) {
    Term& factor = chain.terms.emplace_back(Term{k - 1, column, node, unit});
    double largest = 0;
    const auto look_at = [&](std::size_t i) {
      if (!(std::abs(values[i]) > largest)) return;
      largest = std::abs(values[i]);
      node = candidates[i];
    };
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      values[i] *= candidates[i] * unit - factor.shift * unit;
      look_at(i);
    }
    // Where every candidate is a node, the sample may have missed rarer values.
    if (problem.rows > kSmallSample && !vanished && (scan == Scan::all_rows || largest == 0)) {
      ExtendedVector last(k + 1);
      last[k] = to_extended(1.0);
      const auto found =
          problem.data.value_at_extreme({chain, last, {}, Arithmetic::float64, true}, column);
      vanished = !found;
      if (found && std::isfinite(*found)) {
        candidates.push_back(*found);
        double& value = values.emplace_back(1);
        for (const Term& term : chain.terms) value *= *found * term.scale - term.shift * term.scale;
        look_at(values.size() - 1);
      }
    }
    const double rescale = unit_scale(largest);
    factor.scale *= rescale;
    for (double& value : values) value *= rescale;
  }
  return std::move(chain.terms);
}

}  // namespace

Basis stable_basis(const Problem& problem, Scan scan) {
  const std::vector<Placement> placements = place_columns(problem, scan);
  Basis basis = problem.design.terms;
  if (problem.family.of_residual) {
    basis.target_shift = placements.back().shift;
    basis.target_scale = placements.back().scale();
  }

  std::vector<Index> power(basis.size());
  std::vector<Index> degree(placements.size());
  for (Index j = basis.first_slope(); j < basis.size(); ++j) {
    Term& term = basis.terms[j];
    const bool repeats = term.parent != kNone && basis.terms[term.parent].column == term.column;
    power[j] = repeats ? power[term.parent] + 1 : 1;
    degree[term.column] = std::max(degree[term.column], power[j]);
    term.shift = placements[term.column].shift;
    term.scale = placements[term.column].scale();
  }
  std::vector<Index> columns;
  for (Index column = 0; column < std::ssize(degree); ++column) {
    if (degree[column] >= 2) columns.push_back(column);
  }
  if (columns.empty()) return basis;

  std::vector<std::vector<double>> candidates = node_candidates(problem, columns);
  std::vector<std::vector<Term>> factors(degree.size());
  for (std::size_t k = 0; k < columns.size(); ++k) {
    const Index column = columns[k];
    factors[column] = newton_factors(problem, column, degree[column], placements[column],
                                     std::move(candidates[k]), scan);
  }
  for (Index j = basis.first_slope(); j < basis.size(); ++j) {
    Term& term = basis.terms[j];
    if (degree[term.column] < 2) continue;
    term.shift = factors[term.column][power[j] - 1].shift;
    term.scale = factors[term.column][power[j] - 1].scale;
  }
  return basis;
}

}  // namespace talweg
