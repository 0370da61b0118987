#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace talweg {

/// A parsed formula side, or arithmetic inside one. What an operator means is up to the reader.
struct Expression {
  enum class Kind { number, name, dot, call, negation, chain };

  Kind kind = Kind::number;
  double number = 0;
  /// A name, a function, or for a chain, the operators between its arguments: `a - b + c` has "-+".
  std::string text;
  std::vector<Expression> arguments;
  std::size_t position = 0;  ///< In the source, in bytes.

  static Expression column(std::string name) { return {Kind::name, 0, std::move(name), {}, 0}; }

  bool is_call(std::string_view function) const { return kind == Kind::call && text == function; }
};

/// Calls `visit` with the expression and each one inside it.
template <class Node, class Visit>
void for_each_node(Node& expression, const Visit& visit) {
  visit(expression);
  for (auto& argument : expression.arguments) for_each_node(argument, visit);
}

struct ParsedFormula {
  Expression target;
  Expression terms;
};

/// Throw InputError, pointing at the place.
ParsedFormula parse_formula(std::string_view source);
Expression parse_expression(std::string_view source);

/// Throws InputError with the source, and a mark under the byte at `position`.
[[noreturn]] void fail_at(std::string_view source, std::size_t position, std::string_view message);

enum class Spelling {
  source,  ///< Parses back to the same expression.
  label,   ///< Without backticks.
};

std::string spell(const Expression& expression, Spelling spelling);

}  // namespace talweg
