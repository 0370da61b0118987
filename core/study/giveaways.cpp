#include "core/study/giveaways.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>

#include "core/base/moments.hpp"
#include "core/study/study_rows.hpp"

namespace talweg {
namespace {

/// Of the target's variance. It allows for values that were rounded to three digits.
constexpr double kAllButExact = 1e-4;
/// With this many rows on each side, two unrelated patterns agree once in 184,756 times.
constexpr Index kFewestRows = 10;

/// Returns true if it left the columns out.
bool warn_of_giveaway(Exploration& result, std::span<const std::size_t> columns,
                      const std::string& how, bool certain) {
  const bool leave_out =
      certain && closest_columns(result, columns.size() + 1).size() > columns.size();
  const std::string_view them = columns.size() == 1 ? "it" : "them";
  std::vector<std::string> names;
  for (const std::size_t j : columns) {
    names.push_back(result.columns[j].name);
    if (leave_out) result.columns[j].left_out = "gives the target away";
  }
  result.warnings.push_back(fmt::format(
      "{} {} {} away: {}. {}", fmt::join(names, ", "),
      !certain              ? "may give"
      : columns.size() == 1 ? "gives"
                            : "give",
      result.columns[result.target].name, how,
      leave_out ? fmt::format("The formula leaves {} out", them)
                : fmt::format("Leave {} out, unless known before the target is", them)));
  return leave_out;
}

/// `holds` is true in just the rows where the target has its least value, or in just the others.
bool marks_least_target(const Vector& values, const Vector& target, bool (*holds)(double)) {
  const double least = std::ranges::min(target);
  std::array<std::array<Index, 2>, 2> rows{};
  for (std::size_t i = 0; i < values.size(); ++i)
    ++rows.at(target[i] == least ? 1 : 0).at(holds(values[i]) ? 1 : 0);
  return (rows[0][1] + rows[1][0] == 0 && std::min(rows[0][0], rows[1][1]) >= kFewestRows) ||
         (rows[0][0] + rows[1][1] == 0 && std::min(rows[0][1], rows[1][0]) >= kFewestRows);
}

bool levels_fix_target(const Vector& levels, const Vector& target) {
  std::map<double, double> target_of;
  Index repeats = 0;
  for (std::size_t i = 0; i < levels.size(); ++i) {
    if (std::isnan(levels[i])) continue;
    const auto [entry, fresh] = target_of.emplace(levels[i], target[i]);
    if (entry->second != target[i]) return false;
    if (!fresh) ++repeats;
  }
  // If all but a few rows had one target, the levels could agree by chance.
  const auto same = std::ranges::count(target, target[0]);
  return repeats >= 2 * kFewestRows && 2 * repeats >= std::ssize(levels) &&
         std::min(same, std::ssize(target) - same) >= kFewestRows;
}

bool splits_labels(const Vector& values, const Vector& target) {
  std::array<Vector, 2> sides;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!std::isnan(values[i])) sides.at(target[i] == target[0] ? 0 : 1).push_back(values[i]);
  }
  if (std::min(std::ssize(sides[0]), std::ssize(sides[1])) < kFewestRows) return false;
  const auto first = std::ranges::minmax(sides[0]);
  const auto second = std::ranges::minmax(sides[1]);
  return first.max < second.min || second.max < first.min;
}

struct Relation {
  std::vector<std::size_t> columns;
  Vector coefficients;  ///< Without the intercept.
};

/// The few columns, if there are any, whose linear function is the target all but exactly.
std::optional<Relation> exact_relation(std::vector<std::size_t> columns, std::vector<Vector> values,
                                       const Vector& target) {
  constexpr std::size_t kMostColumns = 8;
  const auto slopes = [&](std::span<const Vector> some) -> std::optional<Vector> {
    if (some.empty() || std::ssize(target) < std::ssize(some) + kFewestRows) return std::nullopt;
    const Fit fit = trial_fit(some, target, {}).fit;
    if (!(fit.metric("r2").value_or(0) >= 1 - kAllButExact)) return std::nullopt;
    return Vector(fit.coefficients.begin() + 1, fit.coefficients.end());
  };
  std::optional<Vector> found = slopes(values);
  if (!found) return std::nullopt;
  // The columns come best first, so the least likely go first.
  for (Index k = std::ssize(columns) - 1; k >= 0; --k) {
    std::vector<Vector> fewer = values;
    fewer.erase(fewer.begin() + k);
    std::optional<Vector> without = slopes(fewer);
    if (!without) continue;
    found = std::move(without);
    values = std::move(fewer);
    columns.erase(columns.begin() + k);
  }
  if (columns.size() > kMostColumns) return std::nullopt;
  return Relation{std::move(columns), std::move(*found)};
}

enum class Identity { none, kept, left_out };

/// As a sum of columns or, with `logarithms`, as a product.
Identity find_identity(const Table& table, Exploration& result, bool logarithms) {
  constexpr std::size_t kMostTried = 60;
  const auto usable_column = [&](std::size_t j) {
    const ColumnSummary& column = result.columns[j];
    return column.kind == ColumnKind::number && (!logarithms || column.least > 0);
  };
  if (!usable_column(result.target)) return Identity::none;
  std::vector<std::size_t> columns = closest_columns(result, kMostTried);
  const std::size_t offered = columns.size();
  std::erase_if(columns, std::not_fn(usable_column));
  const StudyRows rows(table, result.target, columns);
  const auto values_of = [&](std::size_t j) {
    Vector values = rows.values(j);
    if (logarithms)
      std::ranges::transform(values, values.begin(), [](double x) { return std::log(x); });
    return values;
  };
  std::vector<Vector> values(columns.size());
  std::ranges::transform(columns, values.begin(), values_of);
  const std::optional<Relation> relation =
      exact_relation(columns, values, values_of(result.target));
  // A calibration is meant to be all but exact, and has no other columns.
  if (!relation || offered == 1) return Identity::none;

  const bool units = std::ranges::all_of(relation->coefficients, [](double coefficient) {
    return std::abs(std::abs(coefficient) - 1) < 0.02;
  });
  if (logarithms && !units) return Identity::none;
  std::string sum;
  for (std::size_t k = 0; k < relation->columns.size(); ++k) {
    const bool plus = relation->coefficients[k] > 0;
    sum += logarithms ? (plus ? (k > 0 ? " * " : "") : (k > 0 ? " / " : "1 / "))
                      : (plus ? (k > 0 ? " + " : "") : (k > 0 ? " - " : "-"));
    if (!units) sum += fmt::format("{:.4g} * ", std::abs(relation->coefficients[k]));
    sum += result.columns[relation->columns[k]].name;
  }
  return warn_of_giveaway(result, relation->columns,
                          fmt::format("the target is {}, up to a constant and rounding", sum),
                          units || relation->columns.size() == 1)
             ? Identity::left_out
             : Identity::kept;
}

}  // namespace

void find_telling_columns(const Table& table, Exploration& result) {
  const StudyRows rows(table, result.target, {});
  if (rows.size() < 2 * kFewestRows) return;
  const Vector target = rows.values(result.target);
  const bool labels = result.loss == Loss::logistic;
  for (const std::size_t j : closest_columns(result, table.columns.size())) {
    const Vector values = rows.values(j);
    const bool text = table.columns[j].kind == ColumnKind::text;
    const std::string how =
        marks_least_target(values, target, [](double x) { return std::isnan(x); })
            ? "whether it is missing follows the target in every row"
        : text ? (levels_fix_target(values, target) ? "each of its levels has only one target" : "")
        : labels && splits_labels(values, target) ? "one threshold splits the two labels exactly"
        : std::ranges::min(target) == 0 &&
                marks_least_target(values, target, [](double x) { return x == 0; })
            ? "whether it is 0 follows the target in every row"
            : "";
    if (!how.empty()) warn_of_giveaway(result, {&j, 1}, how, true);
  }
}

void find_identities(const Table& table, Exploration& result) {
  for (const bool logarithms : {false, true}) {
    Identity found = Identity::left_out;
    while (found == Identity::left_out) found = find_identity(table, result, logarithms);
    if (found == Identity::kept) return;
  }
}

}  // namespace talweg
