#include "core/formula/recipe.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "core/memory.hpp"
#include "core/table/fields.hpp"
#include "talweg/backend/large_vector.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

/// Inner calls first, since an outer scale() is of their results.
void learn_scales(const Expression& expression, const RowSelection& rows,
                  std::span<const double> weights, Recipe& recipe) {
  for (const Expression& argument : expression.arguments)
    learn_scales(argument, rows, weights, recipe);
  if (!expression.is_call("scale")) return;
  const std::string key = spell(expression.arguments[0], Spelling::source);
  if (recipe.scales.contains(key)) return;
  Standardisation scale =
      mean_and_deviation(rows.evaluate(expression.arguments[0], recipe.scales), weights);
  // A column that varies only by rounding stays next to nothing, and is then found to be constant.
  if (scale.deviation <= 1e-15 * std::abs(scale.mean))
    scale = {0, scale.mean == 0 ? 1 : scale.mean};
  recipe.scales.emplace(key, scale);
}

Levels learn_levels(const Column& column, const RowSelection& rows) {
  const std::vector<double> values = rows.values(column);
  std::set<double> distinct;
  for (const double value : values) {
    if (!distinct.insert(value).second || std::ssize(distinct) <= kMaxLevels) continue;
    throw InputError(fmt::format("column {} has more than the limit of {} levels", column.name, kMaxLevels));
  }
  Levels levels;
  for (const double value : distinct) {
    if (column.kind == ColumnKind::text) {
      levels.names.push_back(column.levels[static_cast<Index>(value)]);
    } else {
      levels.names.push_back(fmt::format("{}", value + 0.0));
      levels.numbers.push_back(value);
    }
  }
  return levels;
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
    if (!next || !whole) {
      if (!(whole = next)) return std::nullopt;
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

Standardisation mean_and_deviation(std::span<const double> values,
                                   std::span<const double> weights) {
  // Extended precision, for its range as well as its digits.
  const auto weight = [&](std::size_t i) -> long double {
    return weights.empty() ? 1 : weights[i];
  };
  const long double origin = values.front();
  long double total = 0;
  long double sum = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    total += weight(i);
    sum += weight(i) * (values[i] - origin);
  }
  const long double mean = origin + sum / total;
  long double squares = 0;
  for (std::size_t i = 0; i < values.size(); ++i)
    squares += weight(i) * (values[i] - mean) * (values[i] - mean);
  return {static_cast<double>(mean), static_cast<double>(std::sqrt(squares / total))};
}

Recipe learn_recipe(const Formula& formula, const RowSelection& rows,
                    std::span<const double> weights) {
  Recipe recipe{
      formula.target, formula.variables, std::vector<Levels>(formula.variables.size()), {}, {}};
  for (std::size_t k = 0; k < formula.variables.size(); ++k) {
    const Variable& variable = formula.variables[k];
    if (variable.category) {
      recipe.levels[k] = learn_levels(rows.column(variable.expression.text), rows);
    } else {
      learn_scales(variable.expression, rows, weights, recipe);
    }
  }
  return recipe;
}

StoredColumns stored_columns(const Recipe& recipe, const RowSelection& rows) {
  if (const std::optional<MatrixView> view = view_in_place(recipe, rows)) return {*view, nullptr};
  const Index count = rows.size();
  const Index columns = std::ssize(recipe.columns);
  require_memory(8.0 * static_cast<double>(count) * static_cast<double>(columns),
                 fmt::format("{} terms on {} rows", columns, count));
  const auto storage = std::make_shared<std::vector<double>>(large_vector(count * columns, 1.0));

  // A variable at a time, so that only one is held besides the result.
  std::vector<std::vector<std::pair<Index, Power>>> uses(recipe.variables.size());
  for (Index column = 0; column < columns; ++column) {
    for (const Power& power : recipe.columns[column])
      uses[power.variable].emplace_back(column, power);
  }
  for (Index variable = 0; variable < std::ssize(uses); ++variable) {
    const std::vector<double> values = variable_values(recipe, variable, rows);
    for (const auto& [column, power] : uses[variable]) {
      double* to = storage->data() + column * count;
      if (power.level != kNone) {
        for (Index i = 0; i < count; ++i)
          to[i] *= values[i] == static_cast<double>(power.level) ? 1 : 0;
        continue;
      }
      for (Index i = 0; i < count; ++i) {
        to[i] *= power.exponent == 1 ? values[i] : std::pow(values[i], power.exponent);
        if (!std::isfinite(to[i])) {
          rows.fail(i, recipe.variables[variable].expression,
                    recipe.name(recipe.columns[column]) + " overflows");
        }
      }
    }
  }
  return {MatrixView::by_columns(storage->data(), count, columns), storage};
}

}  // namespace talweg
