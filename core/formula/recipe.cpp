#include "core/formula/recipe.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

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

}  // namespace

std::string Recipe::name(const Monomial& monomial) const {
  return monomial_name(monomial, [&](const Power& power) {
    const Expression& expression = variables[power.variable].expression;
    const std::string label = spell(expression, Spelling::label);
    if (power.level != kNone)
      return fmt::format("{}[{}]", label, levels[power.variable].names[power.level]);
    return expression.arguments.empty() || expression.kind == Expression::Kind::call
               ? label
               : "I(" + label + ")";
  });
}

std::set<std::string> names_in(const Expression& expression) {
  std::set<std::string> names;
  for_each_node(expression, [&](const Expression& node) {
    if (node.kind == Expression::Kind::name) names.insert(node.text);
  });
  return names;
}

std::string spelling_of(const Column& column, double value) {
  return column.kind == ColumnKind::text ? column.levels[static_cast<Index>(value)]
                                         : fmt::format("{}", value);
}

Levels numeric_levels(std::vector<double> numbers) {
  Levels levels{{}, std::move(numbers)};
  for (const double number : levels.numbers)
    levels.names.push_back(fmt::format("{}", number + 0.0));
  return levels;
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
    if (source.kind == ColumnKind::text && std::ssize(source.levels) <= kMaxLevels) {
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
  std::vector<double> values;
  for (const auto& entry : counts(column)) values.push_back(entry.first);
  const Column& source = table.columns[names.at(column)];
  if (source.kind != ColumnKind::text) return numeric_levels(std::move(values));
  Levels texts;
  for (const double value : values) texts.names.push_back(source.levels[static_cast<Index>(value)]);
  return texts;
}

Recipe learn_recipe(const Formula& formula, const TrainingRows& rows) {
  Recipe recipe{.missing = rows.table.missing,
                .target = formula.target,
                .offsets = formula.offsets,
                .variables = formula.variables,
                .not_missing = rows.table.not_missing};
  for (const Variable& variable : formula.variables) {
    recipe.levels.push_back(variable.category ? rows.levels(variable.expression.text) : Levels());
    learn_scales(variable.expression, rows, recipe);
  }
  for (const Expression& offset : formula.offsets) learn_scales(offset, rows, recipe);
  return recipe;
}

}  // namespace talweg
