#include "core/objective/stable_basis.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/base/across_ranks.hpp"
#include "core/base/visit_entries.hpp"
#include "core/objective/loss_facts.hpp"

namespace talweg {
namespace {

constexpr Index kMedianSample = 15;

bool counted(const RowBlock& rows, Index row) {
  return rows.weights.empty() || rows.weights[row] > 0;
}

/// Rows spread in proportion to their weight. Golden-ratio spacing does not fall in step with
/// periodic data.
std::vector<Index> sample_rows(const RowBlock& rows, Index count) {
  constexpr double kGolden = 0.6180339887498949;
  const double total_weight = rows.weights.empty()
                                  ? static_cast<double>(rows.columns.rows)
                                  : std::reduce(rows.weights.begin(), rows.weights.end());
  std::vector<double> marks(count);
  for (Index k = 0; k < count; ++k) {
    const double turns = 0.5 + kGolden * static_cast<double>(k);
    marks[k] = (turns - std::floor(turns)) * total_weight;
  }
  if (rows.weights.empty()) return {marks.begin(), marks.end()};
  std::ranges::sort(marks);
  std::vector<Index> sample;
  double passed = 0;
  for (Index row = 0; row < rows.columns.rows && std::ssize(sample) < count; ++row) {
    passed += rows.weights[row];
    while (std::ssize(sample) < count && marks[sample.size()] < passed) sample.push_back(row);
  }
  return sample;
}

/// The power of two that brings `size` into [1, 2), or 1 for zero.
double unit_scale(double size) {
  return size > 0 ? std::ldexp(1.0, std::clamp(-std::ilogb(size), -1020, 1020)) : 1;
}

/// Half the distance, which cannot overflow.
double half_distance(double a, double b) { return std::abs(a / 2 - b / 2); }

struct Placement {
  double shift = 0;
  double half_reach = 0;

  double scale() const { return unit_scale(half_reach > 0 ? half_reach : std::abs(shift)) / 2; }
};

Placement place(const Problem& problem, const MatrixView& matrix, Index column,
                const std::vector<Index>& sample) {
  std::array<double, kMedianSample> values{};
  const Index count = std::ssize(sample);
  for (Index k = 0; k < count; ++k) {
    values[k] = matrix(sample[k], column);
    if (!std::isfinite(values[k])) return {};  // The sums will show it.
  }
  Placement placement;
  if (problem.design.terms.intercept()) {
    std::nth_element(values.begin(), values.begin() + count / 2, values.begin() + count);
    placement.shift = values[count / 2];
  }
  for (Index k = 0; k < count; ++k) {
    placement.half_reach =
        std::max(placement.half_reach, half_distance(values[k], placement.shift));
  }
  return placement;
}

std::vector<Placement> place_columns(const Problem& problem, const RowBlock& rows,
                                     const MatrixView& matrix, const std::vector<Index>& sample,
                                     Scan scan) {
  std::vector<Placement> placements(matrix.columns);
  const auto place_column = [&](Index column) {
    placements[column] = place(problem, matrix, column, sample);
  };
  if (matrix.columns < 2000) {
    for (Index column = 0; column < matrix.columns; ++column) place_column(column);
  } else {
#pragma omp parallel for num_threads(problem.host().threads())
    for (Index column = 0; column < matrix.columns; ++column) place_column(column);
  }
  if (scan == Scan::all_rows) {
    visit_stored_entries(matrix, [&](Index row, Index column, double value) {
      Placement& placement = placements[column];
      if (!counted(rows, row)) return;
      placement.half_reach = std::max(placement.half_reach, half_distance(value, placement.shift));
    });
  }
  return placements;
}

/// The least and greatest value of each of many stretches of rows: a column's tails, which a
/// sample would miss and in which high powers are largest.
std::vector<double> stretch_extremes(const Problem& problem, const RowBlock& rows, Index column,
                                     double middle) {
  constexpr Index kStretches = 256;
  const MatrixView& matrix = rows.columns;
  std::vector<double> extremes(2 * kStretches);
  matrix.visit([&](const auto* values) {
    const auto* first = values + matrix.offset_of(column);  // A column with powers shares no slot.
#pragma omp parallel for num_threads(problem.host().threads()) if (matrix.rows > 200'000)
    for (Index stretch = 0; stretch < kStretches; ++stretch) {
      const Index begin = matrix.rows * stretch / kStretches;
      const Index count = matrix.rows * (stretch + 1) / kStretches - begin;
      const auto* from = first + begin * matrix.row_stride;
      double least = middle;
      double greatest = middle;
      if (matrix.row_stride == 1 && rows.weights.empty()) {
#pragma omp simd simdlen(8) reduction(min : least) reduction(max : greatest)
        for (Index i = 0; i < count; ++i) {
          least = from[i] < least ? from[i] : least;
          greatest = from[i] > greatest ? from[i] : greatest;
        }
      } else {
        for (Index i = 0; i < count; ++i) {
          if (!counted(rows, begin + i)) continue;
          least = std::min<double>(least, from[i * matrix.row_stride]);
          greatest = std::max<double>(greatest, from[i * matrix.row_stride]);
        }
      }
      extremes[2 * stretch] = least;
      extremes[2 * stretch + 1] = greatest;
    }
  });
  return extremes;
}

std::vector<double> node_candidates(const Problem& problem, const RowBlock& rows, Index column,
                                    Scan scan) {
  constexpr Index kEdgeRows = 64;
  const Index count = rows.columns.rows;
  std::vector<double> candidates;
  const auto add = [&](Index row) {
    if (counted(rows, row)) candidates.push_back(rows.columns(row, column));
  };
  if (scan == Scan::all_rows || count <= 8192) {
    candidates.reserve(count);
    for (Index row = 0; row < count; ++row) add(row);
    return candidates;
  }
  for (const Index row : sample_rows(rows, 1024)) add(row);
  if (candidates.empty()) return candidates;
  std::ranges::copy(stretch_extremes(problem, rows, column, candidates.front()),
                    std::back_inserter(candidates));
  for (Index row = 0; row < kEdgeRows; ++row) {  // The tails of sorted data.
    add(row);
    add(count - 1 - row);
  }
  return candidates;
}

/// The shift and scale of each factor of Nₖ₊₁ = Nₖ × (x − zₖ) × scaleₖ, where zₖ is the candidate
/// at which |Nₖ| is largest, and scaleₖ brings the largest |Nₖ₊₁| near 1.
std::vector<Term> newton_factors(std::vector<double> candidates, const Placement& first,
                                 Index degree) {
  std::erase_if(candidates, [](double x) { return !std::isfinite(x); });  // The sums will show it.
  Placement whole = first;
  for (const double x : candidates) {
    whole.half_reach = std::max(whole.half_reach, half_distance(x, first.shift));
  }
  const double unit = whole.scale();
  std::vector<double> values(candidates.size(), 1.0);
  std::vector<Term> factors(degree);
  double node = first.shift;
  double pending = 1;  // The last factor's scale beyond `unit`, not yet applied to `values`.
  for (Term& factor : factors) {
    double largest = 0;
    factor.shift = node;
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      values[i] *= pending * (candidates[i] * unit - factor.shift * unit);
      if (std::abs(values[i]) > largest) {
        largest = std::abs(values[i]);
        node = candidates[i];
      }
    }
    pending = unit_scale(largest);
    factor.scale = unit * pending;
  }
  return factors;
}

/// For each stored column, and then the target.
std::vector<Placement> place_all(const Problem& problem, Scan scan) {
  std::vector<Placement> found;
  problem.design.for_each_block([&](const RowBlock& rows) {
    const std::vector<Index> sample = sample_rows(rows, kMedianSample);
    if (sample.empty()) return;
    for (const MatrixView& matrix :
         {rows.columns, MatrixView::by_columns(rows.target.data(), rows.columns.rows, 1)}) {
      std::ranges::copy(place_columns(problem, rows, matrix, sample, scan),
                        std::back_inserter(found));
    }
  });
  if (!problem.streamed()) return found;
  const auto merged = [width = problem.rows().columns.columns +
                               1](const std::vector<Placement>& parts) {
    std::vector<Placement> whole(parts.empty() ? 0 : width);
    for (Index j = 0; j < std::ssize(whole); ++j) {
      std::vector<Placement> column;
      for (Index k = j; k < std::ssize(parts); k += width) column.push_back(parts[k]);
      std::ranges::sort(column, {}, &Placement::shift);
      whole[j].shift = column[column.size() / 2].shift;
      for (const Placement& part : column)
        whole[j].half_reach = std::max(whole[j].half_reach,
                                       part.half_reach + half_distance(part.shift, whole[j].shift));
    }
    return whole;
  };
  return merged(joined(problem.ranks(), merged(found)));
}

/// Streamed rows offer each block's own nodes, which hold its extremes and its rare values.
std::vector<double> all_candidates(const Problem& problem, Index column, const Placement& first,
                                   Index degree, Scan scan) {
  if (!problem.streamed()) return node_candidates(problem, problem.rows(), column, scan);
  std::vector<double> nodes;
  problem.design.for_each_block([&](const RowBlock& rows) {
    for (const Term& factor :
         newton_factors(node_candidates(problem, rows, column, scan), first, degree + 2))
      nodes.push_back(factor.shift);
  });
  return joined(problem.ranks(), std::move(nodes));
}

}  // namespace

Basis stable_basis(const Problem& problem, Scan scan) {
  if (scan == Scan::all_rows) problem.require_finite();
  const RowBlock& rows = problem.rows();
  const std::vector<Placement> placements = place_all(problem, scan);
  Basis basis = problem.design.terms;
  if (facts_of(problem.options.loss).of_residual) {
    basis.target_shift = placements.back().shift;
    basis.target_scale = placements.back().scale();
  }

  std::vector<Index> power(basis.size());
  std::vector<Index> degree(rows.columns.columns);
  for (Index j = basis.first_slope(); j < basis.size(); ++j) {
    Term& term = basis.terms[j];
    const bool repeats = term.parent != kNone && basis.terms[term.parent].column == term.column;
    power[j] = repeats ? power[term.parent] + 1 : 1;
    degree[term.column] = std::max(degree[term.column], power[j]);
    term.shift = placements[term.column].shift;
    term.scale = placements[term.column].scale();
  }
  if (basis.linear()) return basis;

  std::vector<std::vector<Term>> factors(degree.size());
  for (Index column = 0; column < std::ssize(degree); ++column) {
    if (degree[column] < 2) continue;
    const Placement& first = placements[column];
    factors[column] = newton_factors(all_candidates(problem, column, first, degree[column], scan),
                                     first, degree[column]);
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
