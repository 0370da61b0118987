#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

namespace talweg {

/// A parsed formula side, or arithmetic inside one. What an operator means is up to the reader.
struct Expression {
  enum class Kind {
    number,
    name,
    dot,
    call,
    negation,
    chain,
    complement,  ///< `!a`
    text,        ///< `"B"`
    keyword,     ///< A call's `df = 4`.
  };

  Kind kind = Kind::number;
  double number = 0;
  /// A name, a function, a text, or for a chain, the signs of the operators between its arguments:
  /// `a - b + c` has "-+". A number that was written as a name, such as pi, keeps that name.
  std::string text;
  std::vector<Expression> arguments;
  std::size_t position = 0;  ///< In the source, in bytes.

  static Expression column(std::string name) { return {Kind::name, 0, std::move(name), {}, 0}; }

  bool is_call(std::string_view function) const { return kind == Kind::call && text == function; }
  /// It is true or false, which arithmetic takes as 1 and 0.
  bool is_condition() const;
};

struct Operator {
  char sign;
  std::string_view spelling;
  std::size_t level;  ///< Higher binds tighter.
};

/// Those that chain from the left, with R's precedence. Tighter still are negation, and then `^`.
inline constexpr std::array<Operator, 14> kOperators{{{'|', "|", 0},
                                                      {'&', "&", 1},
                                                      {'L', "<=", 3},
                                                      {'G', ">=", 3},
                                                      {'<', "<", 3},
                                                      {'>', ">", 3},
                                                      {'=', "==", 3},
                                                      {'N', "!=", 3},
                                                      {'+', "+", 4},
                                                      {'-', "-", 4},
                                                      {'*', "*", 5},
                                                      {'/', "/", 5},
                                                      {'%', "%in%", 6},
                                                      {':', ":", 7}}};

/// Calls `visit` with the expression and each one inside it.
template <class Node, class Visit>
void for_each_node(Node& expression, const Visit& visit) {
  visit(expression);
  for (auto& argument : expression.arguments) for_each_node(argument, visit);
}

/// Only its first argument is data. The others are settings, such as a spline's `df`.
bool has_settings(const Expression& call);

/// The same, without going into settings.
template <class Node, class Visit>
void for_each_data_node(Node& expression, const Visit& visit) {
  visit(expression);
  for (auto& argument : expression.arguments) {
    for_each_data_node(argument, visit);
    if (has_settings(expression)) break;
  }
}

struct ParsedFormula {
  Expression target;
  Expression terms;
  std::vector<Expression> absorbed;  ///< What follows a `|`.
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
