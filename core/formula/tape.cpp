#include "core/formula/tape.hpp"

#include <fmt/format.h>

#include <numbers>

#include "core/base/option.hpp"

namespace talweg {

Tape::Tape(const std::string& source, const std::vector<std::string>& variables)
    : source_(source), variables_(variables), expression_(parse_expression(source)) {
  record(expression_);
}

std::size_t Tape::add(Node node, const Expression& source) {
  node.source = &source;
  nodes_.push_back(node);
  return nodes_.size() - 1;
}

std::size_t Tape::record(const Expression& expression) {
  const auto number = [&](double value) { return add({'n', 0, 0, value}, expression); };
  const std::string& text = expression.text;
  if (expression.kind == Expression::Kind::number) return number(expression.number);
  if (expression.kind == Expression::Kind::name) {
    const auto found = std::ranges::find(variables_, text);
    if (found != variables_.end())
      return add({'v', static_cast<std::size_t>(found - variables_.begin())}, expression);
    if (text == "pi" || text == "e")
      return number(text == "pi" ? std::numbers::pi : std::numbers::e);
    fail_at(source_, expression.position,
            fmt::format("{} has no first value; give one, as in {}", text,
                        spelt(Option::start, text + "=1")));
  }
  if (expression.arguments.empty() || expression.kind == Expression::Kind::keyword ||
      expression.is_condition() || (expression.kind == Expression::Kind::chain && text[0] == ':'))
    fail_at(source_, expression.position, "this has no meaning in arithmetic");
  std::size_t left = record(expression.arguments[0]);
  if (expression.kind == Expression::Kind::negation) return add({'-', number(0), left}, expression);
  if (expression.kind == Expression::Kind::call) {
    const Function* function = find_function(text);
    if (function == nullptr || expression.arguments.size() != 1)
      fail_at(source_, expression.position,
              fmt::format("there is no function {} of this many arguments", text));
    return add({'f', left, 0, 0, function}, expression);
  }
  for (std::size_t k = 0; k < text.size(); ++k)
    left = add({text[k], left, record(expression.arguments[k + 1])}, expression);
  return left;
}

double Tape::value(std::span<const double> point) {
  for (Node& node : nodes_) {
    if (node.operation == 'v') {
      node.value = point[node.left];
    } else if (node.operation == 'f') {
      node.value = node.function->apply(nodes_[node.left].value);
    } else if (node.operation != 'n') {
      node.value = operate(node.operation, nodes_[node.left].value, nodes_[node.right].value);
    }
  }
  return nodes_.back().value;
}

std::vector<double> Tape::gradient() const {
  std::vector<double> result(variables_.size());
  std::vector<double> pulls(nodes_.size());
  pulls.back() = 1;
  for (std::size_t k = nodes_.size(); k-- > 0;) {
    const Node& node = nodes_[k];
    const double pull = pulls[k];
    if (node.operation == 'v') result[node.left] += pull;
    if (node.operation == 'v' || node.operation == 'n' || pull == 0) continue;
    const double a = nodes_[node.left].value;
    const double b = nodes_[node.right].value;
    const auto pass = [&](double by_left, double by_right) {
      if (by_left != 0) pulls[node.left] += pull * by_left;
      if (by_right != 0) pulls[node.right] += pull * by_right;
    };
    switch (node.operation) {
      case 'f':
        pass(node.function->derivative(a), 0);
        break;
      case '+':
        pass(1, 1);
        break;
      case '-':
        pass(1, -1);
        break;
      case '*':
        pass(b, a);
        break;
      case '/':
        pass(1 / b, -node.value / b);
        break;
      default:
        pass(b == 0 ? 0 : b * std::pow(a, b - 1), node.value == 0 ? 0 : node.value * std::log(a));
    }
  }
  return result;
}

std::string Tape::undefined_part() const {
  const auto bad =
      std::ranges::find_if(nodes_, [](const Node& node) { return !std::isfinite(node.value); });
  return bad == nodes_.end() ? "" : spell(*bad->source, Spelling::label);
}

}  // namespace talweg
