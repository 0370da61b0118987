#include "core/objective/term_statistics.hpp"

#include <algorithm>
#include <cmath>

namespace talweg {

TermStatistics::Entry describe_monomial(const Problem& problem, int exponent, double deviation,
                                        double root_mean_square) {
  TermStatistics::Entry entry{.deviation = deviation};
  entry.constant = deviation <= problem.rank_tolerance() * root_mean_square;
  if (!problem.options.standardize) {
    entry.scale = std::ldexp(1.0, exponent);
  } else if (entry.constant) {
    // Any positive scale sends a constant term's coefficient to the intercept.
    entry.scale = root_mean_square > 0 ? root_mean_square : 1;
  } else {
    entry.scale = deviation;
  }
  return entry;
}

TermStatistics term_statistics(const Problem& problem, const Basis& basis,
                               const Coordinates& coordinates,
                               const std::function<DoubleDouble(Index, Index)>& gram,
                               double epsilon) {
  const Index first = basis.first_slope();
  const double weight = problem.total_weight;
  // One column's powers are limited only by its count of different values, not by its offset.
  const bool exact_column = basis.chain();
  TermStatistics statistics{std::vector<TermStatistics::Entry>(basis.size())};
  if (first == 1) statistics.terms[0].norm = std::sqrt(weight);
  // How many times larger than its variation each column is, and the worst such in each term.
  std::vector<double> column_offset(problem.rows().columns.columns, 1.0);
  std::vector<double> term_offset(basis.size(), 1.0);

  for (Index j = first; j < basis.size(); ++j) {
    DoubleDouble sum{};
    DoubleDouble squares{};
    double constant_part = 0;
    double bulk = 0;
    const auto parts = coordinates.monomials().column(j);
    for (const auto& part : parts) {
      if (part.row < first) {
        constant_part = part.value.hi;
        continue;
      }
      if (first == 1) sum += part.value * gram(0, part.row);
      bulk += std::abs(part.value.hi) * std::sqrt(gram(part.row, part.row).hi / weight);
      for (const auto& other : parts) {
        if (other.row >= first) squares += part.value * other.value * gram(part.row, other.row);
      }
    }
    const DoubleDouble centred = first == 1 ? squares - sum * sum / gram(0, 0) : squares;
    const double deviation = std::sqrt(std::max(centred.hi / weight, 0.0));
    const double size = std::hypot(constant_part + sum.hi / weight, deviation);
    TermStatistics::Entry& entry = statistics.terms[j];
    entry = describe_monomial(problem, coordinates.exponent(j), deviation,
                              exact_column ? bulk : std::max(size, bulk));
    if (epsilon * bulk * bulk > 1e-10 * deviation * deviation && epsilon >= kEpsilon) {
      statistics.accurate = false;
    }

    const Term& term = basis.terms[j];
    if (term.parent == kNone && bulk > 0 && !exact_column) {
      column_offset[term.column] = std::max(1.0, size / bulk);
    }
    term_offset[j] =
        std::max(column_offset[term.column], term.parent == kNone ? 1 : term_offset[term.parent]);
    entry.mean = sum.hi / weight;
    entry.norm = std::sqrt(gram(j, j).hi);
    entry.noise = term_offset[j];
  }
  return statistics;
}

}  // namespace talweg
