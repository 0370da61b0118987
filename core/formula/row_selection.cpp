#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>
#include <unordered_map>

#include "core/formula/functions.hpp"
#include "core/formula/recipe.hpp"
#include "core/objective/family.hpp"
#include "talweg/backend/large_vector.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

constexpr double kNoLevel = std::numeric_limits<double>::quiet_NaN();

void combine(std::vector<double>& left, char sign, const std::vector<double>& right) {
  for (std::size_t i = 0; i < left.size(); ++i) left[i] = operate(sign, left[i], right[i]);
}

/// Finds a text among a category's levels.
class LevelFinder {
 public:
  LevelFinder(const Levels& levels, bool any_case) : names_(levels.names), any_case_(any_case) {
    for (const std::string& name : names_) exact_.emplace(name, exact_.size());
  }

  double find(const std::string& text) {
    if (const auto exact = exact_.find(text); exact != exact_.end()) return exact->second;
    for (std::size_t k = by_key_.empty() ? 0 : names_.size(); k < names_.size(); ++k) {
      // Two levels with one key are told apart only by their exact texts.
      const auto [entry, fresh] = by_key_.emplace(key_of(names_[k]), k);
      if (!fresh) entry->second = kNoLevel;
    }
    const auto found = by_key_.find(key_of(text));
    return found == by_key_.end() ? kNoLevel : found->second;
  }

 private:
  /// Programs spell a truth value as True, TRUE, true or 1.
  std::string key_of(const std::string& text) const {
    std::string key = folded(text);
    const bool binary = names_.size() <= 2;
    if (key == "true" || (key == "1" && binary)) return "true";
    if (key == "false" || (key == "0" && binary)) return "false";
    return any_case_ ? key : composed(text);
  }

  const std::vector<std::string>& names_;
  bool any_case_;
  std::unordered_map<std::string_view, double> exact_;
  std::unordered_map<std::string, double> by_key_;  ///< Made when a text first needs it.
};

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
  for_each_node(expression, [&](const Expression& node) {
    if (node.kind != Expression::Kind::name) return;
    const Column& source = column(node.text);
    values.insert(fmt::format("{0} is {1}{2}{1}", source.name,
                              source.kind == ColumnKind::text ? "'" : "",
                              spelling_of(source, source.values(rows_[row], 0))));
  });
  throw InputError(fmt::format("{}: {}{}{}", table_.place(rows_[row]), problem,
                               values.empty() ? "" : " where column ", fmt::join(values, " and ")));
}

std::vector<double> RowSelection::evaluate(
    const Expression& expression, const std::map<std::string, Standardisation>& scales) const {
  std::vector<double> result;
  if (expression.kind == Expression::Kind::number) {
    result.assign(rows_.size(), expression.number);
  } else if (expression.kind == Expression::Kind::name) {
    result = values(column(expression.text));
  } else {
    result = evaluate(expression.arguments[0], scales);
  }
  if (expression.kind == Expression::Kind::negation) {
    std::ranges::transform(result, result.begin(), std::negate());
  } else if (expression.kind == Expression::Kind::chain) {
    for (std::size_t k = 0; k < expression.text.size(); ++k) {
      combine(result, expression.text[k], evaluate(expression.arguments[k + 1], scales));
    }
  } else if (expression.is_call("scale")) {
    const Standardisation& scale = scales.at(spell(expression.arguments[0], Spelling::source));
    for (double& value : result) value = (value - scale.mean) / scale.deviation;
  } else if (expression.kind == Expression::Kind::call) {
    std::ranges::transform(result, result.begin(), find_function(expression.text)->apply);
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
    for (double& code : codes) {
      const auto found = std::ranges::lower_bound(levels.numbers, code);
      const bool known = found != levels.numbers.end() && *found == code;
      code = known ? static_cast<double>(found - levels.numbers.begin()) : kNoLevel;
    }
    return codes;
  }
  LevelFinder finder(levels, column.notation.form == Notation::Form::words);
  std::vector<double> translated(column.levels.size());
  std::ranges::transform(column.levels, translated.begin(),
                         [&](const std::string& name) { return finder.find(name); });
  for (double& code : codes) code = translated[static_cast<Index>(code)];
  return codes;
}

std::vector<double> RowSelection::targets(const Expression& target, Loss loss,
                                          const Levels& labels) const {
  const Family& facts = family_of(loss);
  const bool labelled = !labels.names.empty() && target.kind == Expression::Kind::name;
  std::vector<double> result =
      labelled ? level_codes(column(target.text), labels) : evaluate(target, {});
  const auto bad =
      facts.of_residual ? result.end() : std::ranges::find_if_not(result, facts.admits);
  if (bad == result.end()) return result;
  fail(bad - result.begin(), target,
       labelled ? fmt::format("{} loss takes two labels, here {}, but there is a third", facts.name,
                              fmt::join(labels.names, " and "))
                : fmt::format("for {} loss the target must be {}, and it is not", facts.name,
                              facts.range));
}

std::vector<double> RowSelection::offsets(const Recipe& recipe) const {
  std::vector<double> sum(recipe.offsets.empty() ? 0 : size());
  for (const Expression& offset : recipe.offsets)
    combine(sum, '+', evaluate(offset, recipe.scales));
  return sum;
}

}  // namespace talweg
