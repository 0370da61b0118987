#include "core/formula/recipe.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "core/memory.hpp"
#include "core/table/column_store.hpp"
#include "core/table/fields.hpp"
#include "core/threads.hpp"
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

/// The table's own memory, if the stored columns are raw and lie at even distances in it.
std::optional<MatrixView> view_in_place(const Recipe& recipe, const RowSelection& rows) {
  std::optional<MatrixView> whole;
  for (const Monomial& monomial : recipe.columns) {
    const Variable& variable = recipe.variables[monomial[0].variable];
    if (monomial.size() > 1 || monomial[0].exponent > 1 || variable.category ||
        variable.expression.kind != Expression::Kind::name) {
      return std::nullopt;
    }
    const std::optional<MatrixView> next = rows.view(rows.column(variable.expression.text));
    if (!next) return std::nullopt;
    if (!whole) {
      whole = next;
      continue;
    }
    const auto distance = static_cast<Index>(reinterpret_cast<std::uintptr_t>(next->data) -
                                             reinterpret_cast<std::uintptr_t>(whole->data));
    if (whole->columns == 1) whole->column_stride = distance / whole->element_bytes();
    if (next->precision != whole->precision || next->row_stride != whole->row_stride ||
        distance <= 0 ||
        distance != whole->columns * whole->column_stride * whole->element_bytes()) {
      return std::nullopt;
    }
    ++whole->columns;
  }
  return whole;
}

std::vector<double> variable_values(const Recipe& recipe, Index index, const RowSelection& rows) {
  constexpr std::size_t kListed = 10;
  const Variable& variable = recipe.variables[index];
  if (!variable.category) return rows.evaluate(variable.expression, recipe.scales);
  const Levels& levels = recipe.levels[index];
  std::vector<double> codes = rows.level_codes(rows.column(variable.expression.text), levels);
  const auto unseen = std::ranges::find_if(codes, [](double code) { return std::isnan(code); });
  if (unseen != codes.end()) {
    const auto listed = std::span(levels.names).first(std::min(levels.names.size(), kListed));
    rows.fail(unseen - codes.begin(), variable.expression,
              fmt::format("the model knows only the levels {}{}, and cannot predict",
                          fmt::join(listed, ", "),
                          listed.size() < levels.names.size() ? " and others" : ""));
  }
  return codes;
}

/// A variable at a time, so that only one is held besides the result.
void write_columns(const Recipe& recipe, const RowSelection& rows, double* corner, Index stride) {
  const Index count = rows.size();
  std::vector<std::vector<std::pair<Index, Power>>> uses(recipe.variables.size());
  for (Index column = 0; column < std::ssize(recipe.columns); ++column) {
    for (const Power& power : recipe.columns[column])
      uses[power.variable].emplace_back(column, power);
  }
  std::vector<bool> started(recipe.columns.size());
  const std::vector<double> ones(count, 1);
  for (Index variable = 0; variable < std::ssize(uses); ++variable) {
    const std::vector<double> values = variable_values(recipe, variable, rows);
    for (const auto& [column, power] : uses[variable]) {
      double* to = corner + column * stride;
      const double* before = started[column] ? to : ones.data();
      started[column] = true;
      if (power.level != kNone) {
        const auto level = static_cast<double>(power.level);
        for (Index i = 0; i < count; ++i)
          to[i] = before[i] * static_cast<double>(values[i] == level);
        continue;
      }
      for (Index i = 0; i < count; ++i) {
        to[i] = before[i] * (power.exponent == 1 ? values[i] : std::pow(values[i], power.exponent));
        if (!std::isfinite(to[i]))
          rows.fail(i, recipe.variables[variable].expression,
                    recipe.name(recipe.columns[column]) + " overflows");
      }
    }
  }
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
      for (const double level : rows.values(source)) ++by_level[static_cast<Index>(level)];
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
                .variables = formula.variables};
  for (const Variable& variable : formula.variables) {
    recipe.levels.push_back(variable.category ? rows.levels(variable.expression.text) : Levels());
    learn_scales(variable.expression, rows, recipe);
  }
  for (const Expression& offset : formula.offsets) learn_scales(offset, rows, recipe);
  return recipe;
}

StoredColumns stored_columns(const Recipe& recipe, const RowSelection& rows, int threads) {
  if (const std::optional<MatrixView> view = view_in_place(recipe, rows)) return {*view, nullptr};
  const Index count = rows.size();
  const Index columns = std::ssize(recipe.columns);
  require_memory(8.0 * static_cast<double>(count) * static_cast<double>(columns),
                 fmt::format("{} terms on {} rows", columns, count));
  const auto storage = std::make_shared<ColumnStore>(columns, count, false);

  constexpr Index kPart = 16384;
  for_each_index((count + kPart - 1) / kPart, threads, [&](Index part) {
    write_columns(recipe, rows.part(part * kPart, std::min(kPart, count - part * kPart)),
                  storage->column(0) + part * kPart, count);
  });
  return {MatrixView::by_columns(storage->column(0), count, columns), storage};
}

}  // namespace talweg
