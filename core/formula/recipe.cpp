#include "core/formula/recipe.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/formula/clusters.hpp"
#include "core/formula/level_finder.hpp"
#include "core/formula/quantiles.hpp"
#include "core/table/limits.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

/// Inner calls first, since an outer scale() is of their results.
void learn_scales(const Expression& expression, const TrainingRows& rows, Recipe& recipe) {
  for (const Expression& argument : expression.arguments) learn_scales(argument, rows, recipe);
  if (!expression.is_call("scale")) return;
  const std::string key = spell(expression.arguments[0], Spelling::source);
  if (recipe.scales.contains(key)) return;
  const Moments moments = rows.moments(expression.arguments[0], recipe.scales);
  Standardisation scale{moments.average(), moments.deviation()};
  // A column that varies only by rounding stays next to nothing, and is then found to be constant.
  if (scale.deviation <= 1e-15 * std::abs(scale.mean))
    scale = {0, scale.mean == 0 ? 1 : scale.mean};
  recipe.scales.emplace(key, scale);
}

/// Of a variable's data, as in Spline::Quantiles.
std::vector<double> data_quantiles(const Variable& variable, const TrainingRows& rows,
                                   const Recipe& recipe, std::span<const double> shares, double low,
                                   double high) {
  const auto stream = [&](const auto& visit) {
    rows.for_each([&](const RowSelection& part, std::span<const double> weights) {
      const std::vector<double> values = part.evaluate(variable.data(), recipe.scales);
      std::vector<double> copies(values.size());
      for (std::size_t i = 0; i < values.size(); ++i) {
        if (values[i] >= low && values[i] <= high)
          copies[i] = recipe.terms.counts.empty() ? 1 : weights[i];
      }
      visit(values, copies);
    });
  };
  return exact_quantiles(stream, shares, rows.table.ranks.get());
}

/// The different numbers that visit_values(rows, visit) gives, sorted.
template <class Values>
std::vector<double> different_values(const TrainingRows& rows, Index most, const std::string& what,
                                     Values visit_values) {
  Numbering numbering;
  rows.for_each([&](const RowSelection& part, std::span<const double>) {
    visit_values(part, [&](double value) {
      numbering.add(value);
      if (numbering.size() > most)
        throw InputError(fmt::format("{} has more than the limit of {} levels", what, most));
    });
  });
  numbering.share(rows.table.ranks.get());
  return numbering.sorted_labels();
}

Levels learn_levels(Variable& variable, const TrainingRows& rows, const Recipe& recipe) {
  const auto quantiles =
      std::bind_front(data_quantiles, std::cref(variable), std::cref(rows), std::cref(recipe));
  if (variable.spline) {
    variable.spline->learn(quantiles);
    return spline_levels(*variable.spline);
  }
  if (!variable.category) return {};
  if (variable.is_column_category()) return rows.levels(variable.expression.text);
  if (variable.expression.is_condition()) return numeric_levels(variable, {0, 1});
  if (variable.bins && variable.bins->is_learnt()) {
    const std::vector<double> ends = quantiles(std::array{0.0, 1.0}, -HUGE_VAL, HUGE_VAL);
    variable.bins->learn(ends[0], ends[1]);
  }
  return numeric_levels(
      variable, different_values(
                    rows, kMaxLevels, variable.label(), [&](const RowSelection& part, auto visit) {
                      std::ranges::for_each(part.evaluate(variable, recipe.scales), visit);
                    }));
}

/// As in R, a number counts levels from 1. One that is only a level's value means that level.
Index find_baseline(const Variable& variable, const Levels& levels, bool part) {
  if (!variable.baseline) return 0;
  const Expression& given = *variable.baseline;
  const bool number = given.kind == Expression::Kind::number;
  const std::string text = number ? spell(given, Spelling::source) : given.text;
  const std::optional<Index> named = LevelFinder(levels.names, true).find(text);
  if (number && given.number == std::floor(given.number) && given.number >= 1 &&
      given.number <= static_cast<double>(levels.names.size())) {
    const Index counted = static_cast<Index>(given.number) - 1;
    if (part || named.value_or(counted) == counted) return counted;
    throw InputError(fmt::format(
        "the baseline of {0} could be the level \"{1}\", or level number {1}, which is \"{2}\"; "
        "write the one that you mean in quotes",
        variable.label(), text, levels.names[counted]));
  }
  if (named || part) return named.value_or(0);
  throw InputError(fmt::format("{} has no level '{}' in the rows that are used; it has {}",
                               variable.label(), text, listed(levels.names)));
}

}  // namespace

std::string Recipe::name(const Monomial& monomial) const {
  return monomial_name(monomial, [&](const Power& power) {
    const std::string label = variables[power.variable].label();
    return power.level == kNone
               ? label
               : fmt::format("{}[{}]", label, levels[power.variable].names[power.level]);
  });
}

std::vector<std::string> Recipe::column_names() const {
  std::vector<std::string> names = feature_names(first_feature, features);
  names.reserve(columns.size());
  for (const Monomial& monomial : columns) names.push_back(name(monomial));
  return names;
}

std::vector<std::string> feature_names(Index first, Index count) {
  std::vector<std::string> names;
  names.reserve(count);
  for (Index j = first; j < first + count; ++j) names.push_back("c" + std::to_string(j));
  return names;
}

std::vector<Baseline> baselines_of(const Model& model) {
  return model.recipe ? model.recipe->baselines : std::vector<Baseline>();
}

std::string spelling_of(const Column& column, double value) {
  return column.kind == ColumnKind::text ? column.levels[static_cast<Index>(value)]
                                         : fmt::format("{}", value);
}

Levels numeric_levels(std::vector<double> numbers) {
  Levels levels{{}, std::move(numbers)};
  levels.names.reserve(levels.numbers.size());
  for (const double number : levels.numbers) {
    const bool whole = std::abs(number) < 1e15 && number == std::floor(number);  // That is quicker.
    levels.names.push_back(whole ? std::to_string(static_cast<Index>(number))
                                 : fmt::format("{}", number));
  }
  return levels;
}

Levels numeric_levels(const Variable& variable, std::vector<double> numbers) {
  Levels levels = numeric_levels(std::move(numbers));
  if (!variable.bins && !variable.expression.is_condition()) return levels;
  const std::vector<std::string> names =
      variable.bins ? variable.bins->names() : std::vector<std::string>{"FALSE", "TRUE"};
  for (std::size_t k = 0; k < levels.numbers.size(); ++k) {
    if (!(levels.numbers[k] >= 0 && levels.numbers[k] < static_cast<double>(names.size())))
      throw InputError(fmt::format("{} has no level {}", variable.label(), levels.numbers[k]));
    levels.names[k] = names[static_cast<std::size_t>(levels.numbers[k])];
  }
  return levels;
}

Levels spline_levels(const Spline& spline) {
  std::vector<double> numbers(spline.size());
  std::iota(numbers.begin(), numbers.end(), 1.0);
  return numeric_levels(std::move(numbers));
}

Moments TrainingRows::moments(const Expression& expression,
                              const std::map<std::string, Standardisation>& scales) const {
  Moments total;
  for_each([&](const RowSelection& rows, std::span<const double> weights) {
    total += Moments::of(rows.evaluate(expression, scales), weights);
  });
  return merged(table.ranks.get(), total);
}

std::map<double, Index> TrainingRows::counts(const std::string& column) const {
  struct Count {
    double value;
    Index rows;
  };
  std::unordered_map<double, Index> found;
  for_each([&](const RowSelection& rows, std::span<const double>) {
    const Column& source = rows.column(column);
    if (source.kind == ColumnKind::text && std::ssize(source.levels) <= kMaxGuessedLevels) {
      std::vector<Index> by_level(source.levels.size());
      rows.for_each_value(source, [&](double level) { ++by_level[static_cast<Index>(level)]; });
      for (Index level = 0; level < std::ssize(by_level); ++level) {
        if (by_level[level] > 0) found[static_cast<double>(level)] += by_level[level];
      }
      return;
    }
    for (const double value : rows.values(source)) {
      if (++found[value] > 1 || std::ssize(found) <= kMaxLevels) continue;
      throw InputError(
          fmt::format("column {} has more than the limit of {} levels", column, kMaxLevels));
    }
  });
  std::vector<Count> own;
  own.reserve(found.size());
  for (const auto& [value, rows] : found) own.push_back({value, rows});
  std::map<double, Index> all;
  for (const Count& count : joined(table.ranks.get(), std::move(own)))
    all[count.value] += count.rows;
  return all;
}

Levels TrainingRows::levels(const std::string& column) const {
  const Column& source = table.columns[names.at(column)];
  std::vector<double> values = different_values(
      *this, kMaxLevels, "column " + column,
      [&](const RowSelection& rows, auto visit) { rows.for_each_value(source, visit); });
  if (source.kind != ColumnKind::text) return numeric_levels(std::move(values));
  Levels texts;
  for (const double value : values) texts.names.push_back(source.levels[static_cast<Index>(value)]);
  return texts;
}

std::vector<Index> TrainingRows::cells(const Recipe& recipe,
                                       std::span<const Index> variables) const {
  const std::vector<double> codes = different_values(
      *this, kMaxTerms, "a product of categories", [&](const RowSelection& rows, auto visit) {
        std::ranges::for_each(rows.cell_codes(recipe, variables), visit);
      });
  return {codes.begin(), codes.end()};
}

Recipe learn_recipe(const Formula& formula, const TableTerms& terms, const TrainingRows& rows,
                    bool part) {
  Recipe recipe{.terms = terms,
                .missing = rows.table.missing,
                .target = formula.target,
                .offsets = formula.offsets,
                .variables = formula.variables,
                .not_missing = rows.table.not_missing};
  for (Variable& variable : recipe.variables) {
    learn_scales(variable.data(), rows, recipe);
    const Levels& levels = recipe.levels.emplace_back(learn_levels(variable, rows, recipe));
    recipe.baseline_levels.push_back(find_baseline(variable, levels, part));
  }
  for (const Index variable : formula.absorbed) recipe.absorbed.push_back({variable});
  for (const Expression& offset : formula.offsets) learn_scales(offset, rows, recipe);
  return recipe;
}

}  // namespace talweg
