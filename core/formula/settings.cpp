#include "core/formula/settings.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/formula/functions.hpp"

namespace talweg {
namespace {

using Kind = Expression::Kind;

double constant_number(const Expression& expression) {
  const std::vector<double> numbers = constant_numbers(expression);
  if (numbers.size() != 1) throw FormulaFault{expression.position, "expected one number here"};
  return numbers[0];
}

std::vector<double> sequence(const Expression& at, double from, double to, double by) {
  constexpr double kMaxLength = 1e5;
  const double steps = std::floor((to - from) / by + 1e-10);  // R allows as much for rounding.
  if (!(steps >= 0 && steps < kMaxLength))
    throw FormulaFault{at.position, "this sequence never reaches its end, or is too long"};
  std::vector<double> numbers(static_cast<std::size_t>(steps) + 1);
  for (std::size_t k = 0; k < numbers.size(); ++k) numbers[k] = from + static_cast<double>(k) * by;
  return numbers;
}

std::vector<double> seq_numbers(const Expression& call) {
  const Settings settings(call, {"to", "by"});
  if (settings.find("to") == nullptr)
    throw FormulaFault{call.position,
                       "seq() takes a start, an end and a step, as in seq(0, 50, 10)"};
  const Expression* by = settings.find("by");
  return sequence(call, constant_number(call.arguments[0]), constant_number(*settings.find("to")),
                  by != nullptr ? constant_number(*by) : 1);
}

}  // namespace

std::optional<double> named_constant(std::string_view name) {
  if (name == "pi") return std::numbers::pi;
  if (name == "TRUE" || name == "FALSE") return name == "TRUE" ? 1 : 0;
  return std::nullopt;
}

std::vector<Expression> items_of(const Expression& list) {
  return list.is_call("c") ? list.arguments : std::vector{list};
}

std::vector<double> constant_numbers(const Expression& expression) {
  const std::vector<Expression>& parts = expression.arguments;
  if (expression.kind == Kind::number) return {expression.number};
  if (expression.kind == Kind::negation) return {-constant_number(parts[0])};
  if (expression.kind == Kind::name) {
    if (expression.text == "Inf") return {HUGE_VAL};
    if (const auto value = named_constant(expression.text)) return {*value};
  }
  if (expression.is_call("seq")) return seq_numbers(expression);
  if (expression.is_call("c")) {
    std::vector<double> all;
    for (const Expression& part : parts) all.append_range(constant_numbers(part));
    return all;
  }
  if (expression.kind == Kind::chain && expression.text == ":")
    return sequence(expression, constant_number(parts[0]), constant_number(parts[1]), 1);
  double value = NAN;
  if (expression.kind == Kind::chain && expression.text.find_first_of(":%") == std::string::npos) {
    value = constant_number(parts[0]);
    for (std::size_t k = 1; k < parts.size(); ++k)
      value = operate(expression.text[k - 1], value, constant_number(parts[k]));
  } else if (expression.kind == Kind::call && parts.size() == 1) {
    if (const Function* function = find_function(expression.text))
      value = function->apply(constant_number(parts[0]));
  }
  if (std::isnan(value))
    throw FormulaFault{expression.position, "expected numbers here, such as 5 or c(0, 10, 20)"};
  return {value};
}

Settings::Settings(const Expression& call, std::initializer_list<std::string_view> names)
    : call_(call) {
  const auto refuse = [&](const Expression& argument) {
    throw FormulaFault{argument.position,
                       fmt::format("after its first argument, which has no name, {}() takes {}",
                                   call.text, fmt::join(names, ", "))};
  };
  if (call.arguments[0].kind == Kind::keyword) refuse(call.arguments[0]);
  const auto rest = std::span(call.arguments).subspan(1);
  for (const Expression& argument : rest) {
    if (argument.kind != Kind::keyword) continue;
    const auto* name = std::ranges::find(names, argument.text);
    if (name == names.end() || !given_.emplace(*name, argument.arguments.data()).second)
      refuse(argument);
  }
  for (const Expression& argument : rest) {
    if (argument.kind == Kind::keyword) continue;
    const auto* name =
        std::ranges::find_if(names, [&](std::string_view open) { return !given_.contains(open); });
    if (name == names.end()) refuse(argument);
    given_.emplace(*name, &argument);
  }
}

const Expression* Settings::find(std::string_view name) const {
  const auto found = given_.find(name);
  return found == given_.end() ? nullptr : found->second;
}

std::optional<int> Settings::whole(std::string_view name, int min, int max) const {
  const Expression* given = find(name);
  if (given == nullptr) return std::nullopt;
  const double value = constant_number(*given);
  if (value != std::floor(value) || value < min || value > max) {
    throw FormulaFault{given->position,
                       fmt::format("the {} of this {}() must be a whole number from {} to {}", name,
                                   call_.text, min, max)};
  }
  return static_cast<int>(value);
}

bool Settings::flag(std::string_view name, bool usual) const {
  const Expression* given = find(name);
  if (given == nullptr) return usual;
  if (given->kind == Kind::name) {
    if (given->text == "TRUE" || given->text == "T" || given->text == "True") return true;
    if (given->text == "FALSE" || given->text == "F" || given->text == "False") return false;
  }
  throw FormulaFault{given->position, fmt::format("{} is TRUE or FALSE", name)};
}

std::vector<double> Settings::numbers(std::string_view name) const {
  const Expression* given = find(name);
  if (given == nullptr) return {};
  std::vector<double> numbers = constant_numbers(*given);
  std::ranges::sort(numbers);
  return numbers;
}

}  // namespace talweg
