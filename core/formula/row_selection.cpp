#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>
#include <unordered_map>

#include "core/formula/functions.hpp"
#include "core/formula/recipe.hpp"
#include "core/objective/loss_facts.hpp"
#include "talweg/backend/large_vector.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

constexpr double kNoLevel = std::numeric_limits<double>::quiet_NaN();

void combine(std::vector<double>& left, char sign, const std::vector<double>& right) {
  for (std::size_t i = 0; i < left.size(); ++i) left[i] = operate(sign, left[i], right[i]);
}

}  // namespace

std::vector<double> RowSelection::values(const Column& column) const {
  std::vector<double> picked = large_vector<double>(rows_.size());
  for_each_value(column, [to = picked.data()](double value) mutable { *to++ = value; });
  return picked;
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
    const double value = source.values(rows_[row], 0);
    values.insert(
        source.kind == ColumnKind::text
            ? fmt::format("{} is '{}'", source.name, source.levels[static_cast<Index>(value)])
            : fmt::format("{} is {}", source.name, value));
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
  std::unordered_map<std::string, double> known;
  for (const std::string& name : levels.names) known.emplace(folded(name), known.size());
  // A file spells a truth value in words, and a frame as a number.
  for (const auto& [word, number] : {std::pair{"false", "0"}, {"true", "1"}}) {
    if (known.contains(word)) known.emplace(number, known.at(word));
    if (known.contains(number) && levels.names.size() <= 2) known.emplace(word, known.at(number));
  }
  std::vector<double> translated;
  for (const std::string& name : column.levels) {
    const auto found = known.find(folded(name));
    translated.push_back(found == known.end() ? kNoLevel : found->second);
  }
  for (double& code : codes) code = translated[static_cast<Index>(code)];
  return codes;
}

std::vector<double> RowSelection::targets(const Expression& target, Loss loss,
                                          const Levels& labels) const {
  const LossFacts& facts = facts_of(loss);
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
