#include "core/objective/survey.hpp"

#include "core/base/memory.hpp"
#include "core/dataset/validation.hpp"
#include "core/objective/stable_basis.hpp"

namespace talweg {
namespace {

/// Its rounding is relative to `size`.
TermStatistics statistics_of(const Objective& objective, Index j, double sd, double rms,
                             double size) {
  const Problem& problem = objective.problem;
  TermStatistics term{
      .constant = sd == 0 || problem.rounding_share(size / sd) >= 1, .sd = sd, .rms = rms};
  if (j >= problem.size() - problem.design.absorbed_terms) return term;  // It has no penalty.
  if (!problem.options.standardize) {
    term.scale = std::ldexp(1.0, objective.coordinates.exponent(j));
  } else if (term.constant) {
    // Any positive scale sends a constant term's coefficient to the intercept.
    term.scale = size > 0 ? size : 1;
  } else {
    term.scale = sd;
  }
  return term;
}

/// For more products than their Gram matrix is worth: from the monomials' own moments, which lose
/// no digits that matter in double-double.
void describe_monomials(Objective& objective) {
  const Problem& problem = objective.problem;
  const Basis monomials = objective.coordinates.monomial_basis(objective.basis);
  const Sums sums = problem.data.evaluate({monomials, {}, {}, Arithmetic::double_double},
                                          {SecondOrder::moments, Arithmetic::double_double});
  const bool intercept = monomials.intercept();
  const DoubleDouble weight = intercept ? sums.term_sums[0] : to_extended(problem.total_weight);
  objective.terms.assign(objective.size(), {});
  for (Index j = monomials.first_slope(); j < objective.size(); ++j) {
    const DoubleDouble mean = intercept ? sums.term_sums[j] / weight : DoubleDouble{};
    const DoubleDouble mean_square = sums.term_squares[j] / weight;
    const double rms = std::sqrt(mean_square.hi);
    objective.terms[j] = statistics_of(
        objective, j, std::sqrt(std::max((mean_square - mean * mean).hi, 0.0)), rms, rms);
    objective.terms[j].mean = (mean - to_extended(objective.coordinates.constant_part(j))).hi;
  }
}

bool finite(const Sums& sums) {
  return std::isfinite(sums.totals.loss) &&
         std::ranges::all_of(sums.gradient, [](DoubleDouble x) { return std::isfinite(x.hi); });
}

}  // namespace

bool well_scaled(const Problem& problem, const Basis& basis, const Sums& at_zero) {
  // The nodes keep a power within 2 at every value that was looked at.
  constexpr double kMaxPowerSquare = 1e4;
  constexpr double kMaxSquare = 1e100;
  std::vector<Index> vanished;
  const auto in_range = [&](double squares, const Term& term, double max) {
    if (squares == 0 && term.shift == 0 && term.parent == kNone) vanished.push_back(term.column);
    const double mean_square = squares / problem.total_weight;
    return squares == 0 || (mean_square >= 1 / kMaxSquare && mean_square <= max);
  };
  if (!in_range(at_zero.totals.loss, {kNone, kTargetColumn, basis.target_shift}, kMaxSquare))
    return false;
  std::vector<bool> one_column(basis.size());
  for (Index j = basis.first_slope(); j < basis.size(); ++j) {
    const Term& term = basis.terms[j];
    const bool power = term.parent != kNone && one_column[term.parent] &&
                       basis.terms[term.parent].column == term.column;
    one_column[j] = power || term.parent == kNone;
    if (!in_range(at_zero.entry(j, j).hi, term, power ? kMaxPowerSquare : kMaxSquare)) return false;
  }
  // Squares that add up to nothing may have underflowed.
  return vanished.empty() ||
         std::ranges::all_of(problem.data.ranges(vanished), [](const std::vector<Range>& range) {
           return range[0].min == 0 && range[0].max == 0;
         });
}

void describe_terms(Objective& objective, const Sums& at_zero, Arithmetic arithmetic) {
  const Basis& basis = objective.basis;
  const Index first = basis.first_slope();
  const Index size = basis.size();
  const double weight = objective.problem.total_weight;
  // One column's powers are limited only by its count of different values, not by its offset.
  const bool exact_column = basis.chain();
  objective.terms.assign(size, {});
  objective.accurate = true;
  if (first == 1) objective.terms[0].norm = std::sqrt(weight);
  std::vector<double> column_offset(objective.problem.design.rows.columns.columns, 1.0);

  for (Index j = first; j < size; ++j) {
    DoubleDouble sum{};
    DoubleDouble squares{};
    double constant_part = 0;
    double parts_size = 0;  // Of the basis terms that make up the monomial.
    const auto parts = objective.coordinates.monomials().column(j);
    for (const auto& part : parts) {
      if (part.row < first) {
        constant_part = part.value.hi;
        continue;
      }
      if (first == 1) sum += part.value * at_zero.entry(0, part.row);
      parts_size +=
          std::abs(part.value.hi) * std::sqrt(at_zero.entry(part.row, part.row).hi / weight);
      for (const auto& other : parts) {
        if (other.row >= first)
          squares += part.value * other.value * at_zero.entry(part.row, other.row);
      }
    }
    const DoubleDouble centred = first == 1 ? squares - sum * sum / at_zero.entry(0, 0) : squares;
    const double sd = std::sqrt(std::max(centred.hi / weight, 0.0));
    const double rms = std::hypot(constant_part + sum.hi / weight, sd);
    if (arithmetic != Arithmetic::double_double &&
        kEpsilon * parts_size * parts_size > 1e-10 * sd * sd)
      objective.accurate = false;

    const Term& term = basis.terms[j];
    if (term.parent == kNone && parts_size > 0 && !exact_column)
      column_offset[term.column] = std::max(1.0, rms / parts_size);
    TermStatistics& entry = objective.terms[j];
    entry =
        statistics_of(objective, j, sd, rms, exact_column ? parts_size : std::max(rms, parts_size));
    entry.mean = sum.hi / weight;
    entry.norm = std::sqrt(at_zero.entry(j, j).hi);
    entry.offset = std::max(column_offset[term.column],
                            term.parent == kNone ? 1 : objective.terms[term.parent].offset);
  }
}

Survey survey(const Problem& problem, bool in_monomials, Curvature wanted) {
  const bool linear = problem.design.terms.linear();
  const bool by_monomials = !linear && wanted.order == SecondOrder::none &&
                            ((problem.wide() && in_monomials) || problem.skips_gram());
  if (by_monomials && problem.skips_gram()) wanted.order = SecondOrder::moments;
  if (wanted.order == SecondOrder::none && !by_monomials)
    wanted.order = linear ? SecondOrder::moments : SecondOrder::gram;
  if (wanted.order == SecondOrder::gram) require_gram_memory(problem.size());

  Survey found;
  const auto sum_at_zero = [&](Curvature curvature) {
    const Arithmetic arithmetic = std::max(curvature.arithmetic, Arithmetic::float64);
    return problem.data.evaluate({found.objective->basis, {}, {}, arithmetic}, curvature);
  };
  const auto begin = [&](Scan scan) {
    found.objective =
        std::make_unique<Objective>(problem, stable_basis(problem, scan), in_monomials);
    found.at_zero = sum_at_zero(wanted);
  };
  if (!by_monomials) begin(Scan::sample);
  if (by_monomials || !well_scaled(problem, found.objective->basis, found.at_zero))
    begin(Scan::all_rows);
  if (!finite(found.at_zero)) require_finite(problem.design);
  problem.data.verifier().pin();

  Objective& objective = *found.objective;
  if (by_monomials) {
    describe_monomials(objective);
    for (Index j = 0; j < std::ssize(found.at_zero.term_squares); ++j)
      objective.terms[j].norm = std::sqrt(found.at_zero.term_squares[j].hi);
  } else {
    describe_terms(objective, found.at_zero, wanted.arithmetic);
  }
  if (!objective.accurate && problem.penalty.active()) {  // The SDs define the penalty.
    describe_terms(
        objective,
        sum_at_zero({linear ? SecondOrder::moments : SecondOrder::gram, Arithmetic::double_double}),
        Arithmetic::double_double);
  }
  problem.data.verifier().pin();
  return found;
}

}  // namespace talweg
