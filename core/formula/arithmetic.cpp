#include "core/formula/arithmetic.hpp"

#include <fmt/format.h>

#include "core/base/option.hpp"
#include "core/formula/functions.hpp"
#include "core/formula/level_finder.hpp"
#include "core/formula/settings.hpp"
#include "core/table/dates.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

using Kind = Expression::Kind;

bool is_text(const Expression& expression) { return expression.kind == Kind::text; }

/// Or the first item of %in%'s list is.
bool starts_with_text(const Expression& side) {
  return is_text(side.is_call("c") ? side.arguments[0] : side);
}

bool is_comparison(const Expression& node) {
  return node.kind == Kind::chain && node.text.size() == 1 &&
         std::string_view("<L>G=N%").contains(node.text[0]);
}

void check_call(const Expression& call) {
  const auto fail = [&](std::string_view problem) {
    throw FormulaFault{call.position, fmt::format("{}() {}", call.text, problem)};
  };
  const std::size_t count = call.arguments.size();
  if (has_settings(call) || call.is_call("factor") || call.is_call("offset")) {
    fail("cannot stand inside a function or the target");
  } else if (call.is_call("c")) {
    fail("lists breaks, knots, or what follows %in%");
  } else if (call.is_call("pmin") || call.is_call("pmax")) {
    if (count < 2) fail("takes two or more arguments");
  } else if (call.is_call("ifelse")) {
    if (count != 3) fail("takes a condition and two values");
  } else if (!call.is_call("scale") && find_function(call.text) == nullptr) {
    throw FormulaFault{
        call.position,
        fmt::format("there is no function {}; there are poly, bs, ns, cut, factor, relevel, scale, "
                    "offset, pmin, pmax, ifelse, {} (put a name with brackets in `backticks`)",
                    call.text, function_names())};
  } else if (count != 1) {
    fail("takes one argument");
  }
}

void require_numeric(const Expression& name, const Column& column) {
  const bool two_words =
      column.levels.size() == 2 && std::ranges::none_of(column.levels, [](const auto& level) {
        return level.find_first_of("0123456789") != std::string::npos;
      });
  if (!column.fault.empty() && !two_words) throw InputError(column.fault);
  if (column.kind != ColumnKind::text) return;
  throw FormulaFault{
      name.position,
      fmt::format("column {} holds text, such as '{:.40}', where numbers are needed{}", column.name,
                  column.levels.front(),
                  column.levels.size() == 2
                      ? "; a target of two labels takes " + spelt(Option::loss, "logistic")
                      : "")};
}

/// Spells each text as the column does. Beside dates, it becomes a date.
void bind_texts(Expression& texts, const Column& column) {
  if (!column.fault.empty()) throw InputError(column.fault);
  LevelFinder finder(column.levels, column.notation.form == Notation::Form::words);
  for (Expression& item : texts.is_call("c") ? std::span(texts.arguments) : std::span(&texts, 1)) {
    if (!is_text(item)) continue;
    if (column.kind == ColumnKind::date) {
      item = {Kind::call, 0, "as.Date", {item}, item.position};
    } else if (column.kind != ColumnKind::text) {
      throw FormulaFault{
          item.position,
          fmt::format("column {} holds numbers, so compare it with a number, TRUE or "
                      "FALSE, with no quotes",
                      column.name)};
    } else if (const std::optional<Index> level = finder.find(item.text)) {
      item.text = column.levels[*level];
    } else {
      throw FormulaFault{item.position, fmt::format("column {} has no level '{}'; it has {}",
                                                    column.name, item.text, listed(column.levels))};
    }
  }
}

void bind_names(Expression& node, const Table& table, const ColumnNames& names) {
  std::vector<Expression>& parts = node.arguments;
  if (node.is_call("as.numeric")) node.text = "I";
  if (is_comparison(node) && is_text(parts[0])) {
    std::swap(parts[0], parts[1]);
    constexpr std::string_view kMirrored = "<L>G=N%>G<L=N%";
    node.text[0] = kMirrored[kMirrored.find(node.text[0]) + kMirrored.size() / 2];
  }
  if (is_comparison(node) && parts[0].kind == Kind::name && starts_with_text(parts[1])) {
    const Column& column = column_named(parts[0], table, names);
    bind_texts(parts[1], column);
    parts[0].text = column.name;
    if (column.kind == ColumnKind::text) return;
  }
  for (Expression& part : parts) bind_names(part, table, names);
  if (node.kind != Kind::name) return;
  if (const auto value = named_constant(node.text); value && !names.has_exactly(node.text)) {
    node.kind = Kind::number;
    node.number = *value;
    return;
  }
  const Column& column = column_named(node, table, names);
  require_numeric(node, column);
  node.text = column.name;
}

}  // namespace

void check_arithmetic(const Expression& expression) {
  const auto fail = [&](const char* message) { throw FormulaFault{expression.position, message}; };
  if (compares_text(expression)) return;
  if (expression.is_call("as.Date")) {
    days_of(expression);
    return;
  }
  if (expression.kind == Kind::chain && expression.text == "%") {
    check_arithmetic(expression.arguments[0]);
    for (const Expression& item : items_of(expression.arguments[1])) check_arithmetic(item);
    return;
  }
  if (expression.kind == Kind::call) check_call(expression);
  if (expression.kind == Kind::dot) fail("a . cannot stand here");
  if (expression.kind == Kind::keyword) fail("this function takes no named argument; == compares");
  if (is_text(expression)) fail("a text is compared with a column, by ==, != or %in%");
  if (expression.kind == Kind::chain && expression.text[0] == '%') fail("%in% takes one list");
  if (expression.kind == Kind::chain && expression.text[0] == ':')
    fail("use * for a product inside a function");
  for (const Expression& argument : expression.arguments) check_arithmetic(argument);
}

void bind_arithmetic(Expression& expression, const Table& table, const ColumnNames& names) {
  for_each_node(expression, [](const Expression& node) {
    if (has_settings(node)) check_call(node);  // Before a setting is taken for a column.
  });
  bind_names(expression, table, names);
  check_arithmetic(expression);
}

const Column& column_named(const Expression& name, const Table& table, const ColumnNames& names) {
  const Column& column = table.columns[names.at(name.text)];
  if (column.kind == ColumnKind::unread)
    throw FormulaFault{name.position, fmt::format("column {} was not read", column.name)};
  return column;
}

bool compares_text(const Expression& expression) {
  if (!is_comparison(expression) || expression.arguments[0].kind != Kind::name) return false;
  const Expression& right = expression.arguments[1];
  return expression.text == "%"
             ? std::ranges::all_of(items_of(right), is_text)
             : (expression.text == "=" || expression.text == "N") && is_text(right);
}

std::set<std::string> names_in(const Expression& expression) {
  std::set<std::string> names;
  for_each_data_node(expression, [&](const Expression& node) {
    if (node.kind == Kind::name) names.insert(node.text);
  });
  return names;
}

std::set<std::string> text_names_in(const Expression& expression) {
  std::set<std::string> names;
  for_each_data_node(expression, [&](const Expression& node) {
    if (!is_comparison(node) || std::ranges::none_of(node.arguments, starts_with_text)) return;
    for (const Expression& side : node.arguments) {
      if (side.kind == Kind::name) names.insert(side.text);
    }
  });
  return names;
}

double days_of(const Expression& call) {
  const Expression& text = call.arguments[0];
  DateOrder order = DateOrder::unknown;
  const Days days = call.arguments.size() == 1 && is_text(text) && looks_like_date(text.text)
                        ? to_days({&text.text, 1}, order)
                        : Days();
  if (days.values.empty() || !days.fault.empty())
    throw FormulaFault{text.position, "write a date as \"2024-01-31\""};
  return days.values[0];
}

}  // namespace talweg
