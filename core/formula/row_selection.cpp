#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "core/formula/clusters.hpp"
#include "core/formula/functions.hpp"
#include "core/formula/level_finder.hpp"
#include "core/formula/recipe.hpp"
#include "core/formula/settings.hpp"
#include "core/objective/family.hpp"
#include "talweg/backend/large_vector.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

using Kind = Expression::Kind;

constexpr double kNoLevel = std::numeric_limits<double>::quiet_NaN();

void combine(std::vector<double>& left, char sign, const std::vector<double>& right) {
  for (std::size_t i = 0; i < left.size(); ++i) left[i] = operate(sign, left[i], right[i]);
}

/// Replaces each number by its place among the levels, which run downward if the event was chosen.
void find_numbers(std::vector<double>& values, std::span<const double> levels) {
  if (levels.size() > 64 && 8 * values.size() > levels.size()) {
    Numbering numbering;
    for (const double level : levels) numbering.add(level);
    for (double& value : values) {
      const int number = numbering.find(value);
      value = number == kNone ? kNoLevel : number;
    }
    return;
  }
  const bool downward = levels.size() > 1 && levels[0] > levels[1];
  for (double& value : values) {
    const auto found =
        downward ? std::ranges::find(levels, value) : std::ranges::lower_bound(levels, value);
    const bool known = found != levels.end() && *found == value;
    value = known ? static_cast<double>(found - levels.begin()) : kNoLevel;
  }
}

}  // namespace

std::vector<double> RowSelection::values(const Column& column) const {
  std::vector<double> picked = large_vector<double>(rows_.size());
  copy(column, picked.data());
  return picked;
}

void RowSelection::copy(const Column& column, double* to) const {
  if (const std::optional<MatrixView> part = view(column); part && part->row_stride == 1) {
    part->visit([&](const auto* from) { std::copy_n(from, part->rows, to); });
  } else {
    for_each_value(column, [&](double value) { *to++ = value; });
  }
}

std::optional<MatrixView> RowSelection::view(const Column& column) const {
  if (rows_.empty() || rows_.back() - rows_.front() + 1 != size()) return std::nullopt;
  return column.values.slice(rows_.front(), size());
}

void RowSelection::fail(Index row, const Expression& expression, std::string_view problem) const {
  std::set<std::string> values;
  for_each_data_node(expression, [&](const Expression& node) {
    if (node.kind != Expression::Kind::name) return;
    const Column& source = column(node.text);
    values.insert(fmt::format("{0} is {1}{2}{1}", source.name,
                              source.kind == ColumnKind::text ? "'" : "",
                              spelling_of(source, source.values(rows_[row], 0))));
  });
  throw InputError(fmt::format("{}: {}{}{}", table_.place(rows_[row]), problem,
                               values.empty() ? "" : " where column ", fmt::join(values, " and ")));
}

std::vector<double> RowSelection::among_texts(const Expression& comparison) const {
  const Column& source = column(comparison.arguments[0].text);
  std::vector<std::string> texts;
  for (const Expression& item : items_of(comparison.arguments[1])) texts.push_back(item.text);
  std::ranges::sort(texts);
  texts.erase(std::unique(texts.begin(), texts.end()), texts.end());
  std::vector<double> codes = level_codes(source, {texts, {}});
  for (double& code : codes) code = std::isnan(code) == (comparison.text == "N") ? 1 : 0;
  return codes;
}

std::vector<double> RowSelection::evaluate_call(
    const Expression& call, const std::map<std::string, Standardisation>& scales) const {
  if (call.is_call("as.Date")) return std::vector(rows_.size(), days_of(call));
  std::vector<double> result = evaluate(call.arguments[0], scales);
  if (call.is_call("scale")) {
    const Standardisation& scale = scales.at(spell(call.arguments[0], Spelling::source));
    for (double& value : result) value = (value - scale.mean) / scale.deviation;
  } else if (call.is_call("pmin") || call.is_call("pmax")) {
    for (const Expression& other : std::span(call.arguments).subspan(1)) {
      std::ranges::transform(result, evaluate(other, scales), result.begin(),
                             [lesser = call.is_call("pmin")](double a, double b) {
                               return lesser ? std::min(a, b) : std::max(a, b);
                             });
    }
  } else if (call.is_call("ifelse")) {
    // Each branch sees only its own rows, so that ifelse(x > 0, log(x), 0) is defined.
    std::array<std::vector<Index>, 2> rows;
    for (std::size_t i = 0; i < result.size(); ++i)
      rows.at(result[i] != 0 ? 0 : 1).push_back(rows_[i]);
    const std::vector<double> yes =
        RowSelection(table_, names_, rows[0]).evaluate(call.arguments[1], scales);
    const std::vector<double> no =
        RowSelection(table_, names_, rows[1]).evaluate(call.arguments[2], scales);
    std::array next{yes.begin(), no.begin()};
    for (double& value : result) value = *next.at(value != 0 ? 0 : 1)++;
  } else {
    std::ranges::transform(result, result.begin(), find_function(call.text)->apply);
  }
  return result;
}

std::vector<double> RowSelection::evaluate(
    const Expression& expression, const std::map<std::string, Standardisation>& scales) const {
  if (compares_text(expression)) return among_texts(expression);
  const std::vector<Expression>& parts = expression.arguments;
  std::vector<double> result = expression.kind == Kind::number
                                   ? std::vector(rows_.size(), expression.number)
                               : expression.kind == Kind::name ? values(column(expression.text))
                               : expression.kind == Kind::call ? evaluate_call(expression, scales)
                                                               : evaluate(parts[0], scales);
  if (expression.kind == Kind::negation) {
    std::ranges::transform(result, result.begin(), std::negate());
  } else if (expression.kind == Kind::complement) {
    for (double& value : result) value = value == 0 ? 1 : 0;
  } else if (expression.kind == Kind::chain && expression.text == "%") {
    std::vector<double> found(result.size());
    for (const Expression& item : items_of(parts[1])) {
      std::vector<double> equal = evaluate(item, scales);
      combine(equal, '=', result);
      combine(found, '|', equal);
    }
    result = std::move(found);
  } else if (expression.kind == Kind::chain) {
    for (std::size_t k = 0; k < expression.text.size(); ++k)
      combine(result, expression.text[k], evaluate(parts[k + 1], scales));
  }
  const auto bad = std::ranges::find_if(result, [](double value) { return !std::isfinite(value); });
  if (bad != result.end()) {
    const bool logarithm =
        expression.kind == Expression::Kind::call && expression.text.starts_with("log");
    fail(bad - result.begin(), expression,
         spell(expression, Spelling::label) +
             (logarithm ? " is undefined" : " is not a finite number"));
  }
  return result;
}

std::vector<double> RowSelection::level_codes(const Column& column, const Levels& levels) const {
  std::vector<double> codes = values(column);
  if (column.kind != ColumnKind::text) {
    find_numbers(codes, levels.numbers);
    return codes;
  }
  if (column.levels == levels.names) return codes;
  LevelFinder finder(levels.names, column.notation.form == Notation::Form::words);
  std::vector<double> translated(column.levels.size());
  std::ranges::transform(column.levels, translated.begin(), [&](const std::string& name) {
    const std::optional<Index> level = finder.find(name);
    return level ? static_cast<double>(*level) : kNoLevel;
  });
  for (double& code : codes) code = translated[static_cast<Index>(code)];
  return codes;
}

std::vector<double> RowSelection::evaluate(
    const Variable& variable, const std::map<std::string, Standardisation>& scales) const {
  std::vector<double> values = evaluate(variable.data(), scales);
  if (variable.bins) {
    for (double& value : values) value = variable.bins->bin_of(value);
  }
  return values;
}

std::vector<double> RowSelection::level_codes(const Recipe& recipe, Index variable) const {
  const Variable& category = recipe.variables[variable];
  if (category.is_column_category())
    return level_codes(column(category.expression.text), recipe.levels[variable]);
  std::vector<double> codes = evaluate(category, recipe.scales);
  find_numbers(codes, recipe.levels[variable].numbers);
  return codes;
}

std::vector<double> RowSelection::cell_codes(const Recipe& recipe,
                                             std::span<const Index> variables) const {
  std::vector<double> cells(rows_.size());
  double unit = 1;
  for (const Index variable : variables) {
    const std::vector<double> levels = level_codes(recipe, variable);
    for (std::size_t i = 0; i < cells.size(); ++i) cells[i] += unit * levels[i];
    unit *= static_cast<double>(recipe.levels[variable].names.size());
  }
  return cells;
}

std::vector<double> RowSelection::seen_cell_codes(const Recipe& recipe,
                                                  const std::vector<Index>& variables) const {
  const std::vector<Index>& seen = recipe.cells.at(variables);
  std::vector<double> codes = cell_codes(recipe, variables);
  for (double& code : codes) {
    if (!std::isnan(code) && !std::ranges::binary_search(seen, static_cast<Index>(code)))
      code = kNoLevel;
  }
  return codes;
}

std::vector<double> RowSelection::targets(const Expression& target, Loss loss,
                                          const Levels& labels) const {
  const Family& facts = family_of(loss);
  const bool labelled = !labels.names.empty() && target.kind == Expression::Kind::name;
  std::vector<double> result =
      labelled ? level_codes(column(target.text), labels) : evaluate(target, {});
  const auto bad =
      facts.of_residual ? result.end() : std::ranges::find_if_not(result, [&](double value) {
        return labelled ? !std::isnan(value) : facts.admits(value, {loss});
      });
  if (bad == result.end()) return result;
  fail(bad - result.begin(), target,
       labelled ? fmt::format("the labels are {}, but there is another", listed(labels.names))
                : fmt::format("for {} loss the target must be {}, and it is not", facts.name,
                              facts.range));
}

std::vector<double> RowSelection::offsets(const Recipe& recipe) const {
  std::vector<double> sum(recipe.offsets.empty() && !recipe.absorbs_as_offsets() ? 0 : size());
  for (const auto& [variable, effects] : recipe.absorbed) {
    if (effects.empty()) continue;
    const std::vector<double> codes = level_codes(recipe, variable);
    for (std::size_t i = 0; i < sum.size(); ++i)
      sum[i] += std::isnan(codes[i]) ? kNoLevel : effects[static_cast<Index>(codes[i])];
  }
  for (const Expression& offset : recipe.offsets)
    combine(sum, '+', evaluate(offset, recipe.scales));
  return sum;
}

void keep_known(std::vector<Index>& rows, std::span<const double> codes) {
  std::size_t kept = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (!std::isnan(codes[i])) rows[kept++] = rows[i];
  }
  rows.resize(kept);
}

void keep_binned(const std::vector<Variable>& variables, const Table& table,
                 const ColumnNames& names, std::vector<Index>& rows) {
  for (const Variable& variable : variables) {
    if (variable.bins && !variable.bins->breaks().empty())
      keep_known(rows, RowSelection(table, names, rows).evaluate(variable, {}));
  }
}

}  // namespace talweg
