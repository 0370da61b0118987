#include "core/output/printed_form.hpp"

#include "core/objective/family.hpp"
#include "core/objective/stacking.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <limits>
#include <map>

#include "core/formula/recipe.hpp"
#include "core/model/absorbed.hpp"

namespace talweg {
namespace {

/// High powers of a timestamp overflow float64.
using Extended = long double;

constexpr int kUsualDigits = 10;
/// What survives being read into float64, or into a spreadsheet.
constexpr int kSafeDigits = std::numeric_limits<double>::digits10;
constexpr int kAllDigits = std::numeric_limits<double>::max_digits10;

/// Roughly where a column's values lie.
struct ColumnRange {
  double middle = 0;
  double radius = 0;
  std::size_t degree = 0;
};

/// A fit keeps no rows, but its basis was made from them. A column's first node is its median, and
/// the later ones are Leja points, which begin with its extremes.
std::vector<ColumnRange> column_ranges(const Model& model) {
  const Basis& basis = model.basis;
  std::vector<ColumnRange> ranges(model.column_names.size());
  std::vector<std::vector<double>> nodes(ranges.size());
  std::vector<Index> highest(ranges.size(), kNone);
  for (Index j = basis.first_slope(); j < basis.size(); ++j) {
    const Term& term = basis.terms[j];
    if (term.parent != highest[term.column]) continue;
    if (term.parent == kNone) ranges[term.column] = {term.shift, 2 / term.scale};
    nodes[term.column].push_back(term.shift);
    highest[term.column] = j;
  }
  for (std::size_t column = 0; column < ranges.size(); ++column) {
    ColumnRange& range = ranges[column];
    const std::span<const double> own = nodes[column];
    range.degree = own.size();
    if (range.degree < 3) continue;
    // With no intercept the first node is 0, wherever the values lie.
    const auto [low, high] = std::ranges::minmax(own.subspan(basis.intercept() ? 0 : 1));
    range = {low / 2 + high / 2, high / 2 - low / 2, range.degree};
  }
  return ranges;
}

/// A round number near the middle. A linear column that may hold 0, as an indicator does, keeps 0.
double centre_of(const ColumnRange& range) {
  const double slack = range.degree < 2 ? range.radius : range.radius / 10;
  if (std::abs(range.middle) <= slack) return 0;
  for (int decimals = 0; decimals < kSafeDigits; ++decimals) {
    const double rounded =
        std::strtod(fmt::format("{:.{}e}", range.middle, decimals).c_str(), nullptr);
    if (std::abs(rounded - range.middle) <= range.radius / 10) return rounded;
  }
  return range.middle;
}

/// The error that predictions may have, in the units of η.
double prediction_tolerance(const Fit& fit) {
  const double spread = 1 / fit.model.basis.target_scale;
  // An error of 1e-4 of the RMSE, orthogonal to the residuals, leaves 8 digits of the RMSE.
  return std::clamp(1e-4 * fit.metric("rmse").value_or(spread), 1e-8 * spread, 1e-6 * spread);
}

/// The digits with which summands are rounded by at most a tolerance, given their 2-norm in units
/// of that tolerance. It may be more than float64 has.
int digits_for(Extended norm) {
  constexpr Extended kHopeless = 1e100;
  if (!(norm < kHopeless)) norm = kHopeless;
  return std::max(kUsualDigits, static_cast<int>(std::ceil(std::log10(5 * norm + 1))));
}

/// The 2-norm of the summands, each at its largest over the columns' ranges.
Extended summand_norm(const std::vector<Term>& terms, const std::vector<double>& coefficients,
                      const std::vector<ColumnRange>& ranges) {
  std::vector<Extended> largest(terms.size(), 1);
  Extended norm = 0;
  for (std::size_t j = 0; j < terms.size(); ++j) {
    const Term& term = terms[j];
    if (term.column != kNone) {
      const ColumnRange& range = ranges[term.column];
      largest[j] = (term.parent == kNone ? 1 : largest[term.parent]) *
                   (std::abs(Extended{range.middle} - term.shift) + range.radius);
    }
    if (coefficients[j] != 0) norm = std::hypot(norm, coefficients[j] * largest[j]);
  }
  return norm;
}

/// The same for the model itself, whose terms are at most about 2.
Extended summand_norm(const Model& model) {
  Extended norm = 0;
  for (const double weight : model.weights) norm = std::hypot(norm, Extended{2} * weight);
  return std::hypot(norm / model.basis.target_scale, Extended{model.basis.target_shift});
}

/// The terms as written, about a centre for each column.
template <class Centre>
std::vector<Term> terms_about(std::vector<Term> terms, Centre centre) {
  for (Term& term : terms) {
    term.shift = term.column == kNone ? 0 : centre(term);
    term.scale = 1;
  }
  return terms;
}

/// The model with an intercept, which centring needs, even if its weight is 0.
Model with_intercept(const Model& model) {
  Model result{.basis = model.basis, .weights = model.weights};
  if (model.basis.intercept()) return result;
  for (Term& term : result.basis.terms) term.parent += term.parent == kNone ? 0 : 1;
  result.basis.terms.insert(result.basis.terms.begin(), Term{});
  result.weights.insert(result.weights.begin(), 0);
  return result;
}

/// Rounds coefficients that are in the basis's units. Empty if one is beyond float64's range.
std::vector<double> in_target_units(std::vector<Extended> sums, const Basis& basis) {
  for (Extended& sum : sums) sum /= basis.target_scale;
  if (basis.intercept()) sums[0] += basis.target_shift;
  std::vector<double> coefficients;
  for (const Extended sum : sums) {
    if (sum != 0 && !std::isnormal(static_cast<double>(sum))) return {};
    coefficients.push_back(static_cast<double>(sum));
  }
  return coefficients;
}

/// Multiplies out the model's terms into `centred`, which differ from them only in shift and scale.
/// Empty if they lack a product that is needed.
std::vector<double> taylor_coefficients(const Model& model, const std::vector<Term>& centred) {
  const Index size = model.basis.size();
  const auto parent_of = [&](Index j) { return std::max<Index>(centred[j].parent, 0); };
  std::map<std::pair<Index, Index>, Index> products;
  for (Index j = 1; j < size; ++j) products[{parent_of(j), centred[j].column}] = j;

  std::vector<std::map<Index, Extended>> expansions(size);
  std::vector<Extended> sums(size);
  expansions[0][0] = 1;
  sums[0] = model.weights[0];
  for (Index j = 1; j < size; ++j) {
    const Term& term = model.basis.terms[j];
    // x − node = (x − centre) + (centre − node)
    const Extended offset = Extended{centred[j].shift} - term.shift;
    for (const auto& [k, value] : expansions[parent_of(j)]) {
      const auto product = products.find({k, term.column});
      if (product == products.end()) return {};
      expansions[j][product->second] += value * term.scale;
      expansions[j][k] += value * term.scale * offset;
    }
    for (const auto& [k, value] : expansions[j]) sums[k] += model.weights[j] * value;
  }
  return in_target_units(std::move(sums), model.basis);
}

std::string difference_name(const Model& model, const Term& term) {
  const std::string& column = model.column_names[term.column];
  if (term.shift == 0) return column;
  return fmt::format("({} {} {})", column, term.shift < 0 ? '+' : '-', std::abs(term.shift));
}

/// Powers of each column about one centre, with names such as `(year - 2000)^2:x`.
CentredForm taylor_form(const Model& model, const std::vector<ColumnRange>& ranges) {
  std::vector<double> centres(ranges.size());
  std::ranges::transform(ranges, centres.begin(), centre_of);
  const Model whole = with_intercept(model);
  CentredForm form{
      terms_about(whole.basis.terms, [&](const Term& term) { return centres[term.column]; })};
  form.coefficients = taylor_coefficients(whole, form.terms);
  form.names.emplace_back("(intercept)");
  for (const Term& term : std::span(form.terms).subspan(1)) {
    int power = 1;
    Index rest = term.parent;
    for (; rest != kNone && form.terms[rest].column == term.column; rest = form.terms[rest].parent)
      ++power;
    form.names.push_back((rest == kNone ? "" : form.names[rest] + ":") +
                         difference_name(model, term) +
                         (power > 1 ? fmt::format("^{}", power) : ""));
  }
  return form;
}

/// The model's own terms. Each is named from its parent, as in `[3] = [2] * (x - 0.5)`, because a
/// whole product could have a hundred factors.
CentredForm newton_form(const Model& model) {
  CentredForm form{.terms = terms_about(model.basis.terms, std::mem_fn(&Term::shift)),
                   .newton = true};
  std::vector<Extended> scales(form.terms.size(), 1);
  std::vector<Extended> sums;
  for (std::size_t j = 0; j < form.terms.size(); ++j) {
    const Term& term = model.basis.terms[j];
    const bool product = term.parent != kNone;
    if (term.column != kNone) scales[j] = (product ? scales[term.parent] : 1) * term.scale;
    sums.push_back(model.weights[j] * scales[j]);
    form.names.push_back(term.column == kNone
                             ? "(intercept)"
                             : fmt::format("[{}] = {}{}", j,
                                           product ? fmt::format("[{}] * ", term.parent) : "",
                                           difference_name(model, term)));
  }
  form.coefficients = in_target_units(std::move(sums), model.basis);
  return form;
}

/// Plain steps keep no stable basis, but cannot cancel much. After n stable steps from 0 in d
/// terms, the summands are at most about √(2nd) times the target.
int digits_after_plain_steps(const Fit& fit) {
  const Extended growth = std::sqrt(Extended{2} * fit.steps * fit.terms.size());
  return std::min(digits_for(growth / 1e-6), kAllDigits);
}

/// As many digits as any label needs. It has no centred form.
PrintedForm multinomial_form(const Fit& fit) {
  Fit own{.options = fit.options, .metrics = fit.metrics, .model = fit.model};
  own.model.basis = unstacked(fit.model.basis);
  const Index size = own.model.basis.size();
  PrintedForm all{kUsualDigits};
  for (Index first = 0; first < fit.model.basis.size(); first += size) {
    if (fit.model.weights[first] == kAbsentMargin) continue;
    own.model.weights.assign_range(std::span(fit.model.weights).subspan(first, size));
    own.coefficients.assign_range(std::span(fit.coefficients).subspan(first, size));
    const PrintedForm form = printed_form(own);
    all.digits = std::max(all.digits, form.centred ? kAllDigits : form.digits);
    all.error = std::max(all.error, form.error);
  }
  return all;
}

}  // namespace

PrintedForm printed_form(const Fit& fit) {
  if (fit.model.basis.stacked()) return multinomial_form(fit);
  if (fit.options.method == Method::plain) return {digits_after_plain_steps(fit)};
  const Model& model = fit.model;
  // No one could work such a fit's predictions out from what is printed.
  if (absorbs(model) || model.basis.size() > 5000) return {kUsualDigits};
  const std::vector<ColumnRange> ranges = column_ranges(model);
  const double tolerance = prediction_tolerance(fit);
  const auto digits_of = [&](Extended norm) { return digits_for(norm / tolerance); };
  const auto printed_digits = [&](Extended norm) { return std::min(digits_of(norm), kAllDigits); };
  const auto excess_error = [&](Extended norm) -> std::optional<double> {
    if (digits_of(norm) <= kAllDigits) return std::nullopt;
    return static_cast<double>(norm * std::numeric_limits<double>::epsilon());
  };
  // No form does better than the model's own, so one that is within a digit of it will do.
  const Extended own = summand_norm(model);
  const int most = std::max(kSafeDigits, digits_of(own) + 1);

  // A recoded coefficient multiplies a part of its first contrast, which is no larger.
  std::vector<double> sizes = fit.coefficients;
  for (std::size_t j = 0; model.recipe && j < model.recipe->recoding.size(); ++j)
    sizes[model.recipe->recoding[j].front()] = fit.coefficients[j];
  const Extended written =
      summand_norm(terms_about(model.basis.terms, [](const Term&) { return 0.0; }), sizes, ranges);
  PrintedForm as_written{.digits = printed_digits(written), .error = excess_error(written)};
  if (digits_of(written) <= most) return as_written;

  CentredForm form = taylor_form(model, ranges);
  Extended norm =
      form.coefficients.empty() ? 0 : summand_norm(form.terms, form.coefficients, ranges);
  if (form.coefficients.empty() || digits_of(norm) > most) {
    form = newton_form(model);
    norm = own;
  }
  if (form.coefficients.empty()) return as_written;
  form.digits = printed_digits(norm);
  return {kUsualDigits, std::move(form), excess_error(norm)};
}

}  // namespace talweg
