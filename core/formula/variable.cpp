#include "core/formula/variable.hpp"

#include "core/formula/arithmetic.hpp"
#include "core/formula/settings.hpp"

namespace talweg {

Variable Variable::of(Expression expression, bool category) {
  Variable variable{std::move(expression), category};
  const Expression& call = variable.expression;
  if (!category && (call.is_call("bs") || call.is_call("ns"))) variable.spline.emplace(call);
  if (category && call.is_call("cut")) variable.bins.emplace(call);
  check_arithmetic(variable.data());
  for_each_node(variable.data(), [&](const Expression& node) {
    // Scales are learnt from the rows that remain, and cut() decides which those are.
    if (variable.bins && node.is_call("scale"))
      throw FormulaFault{node.position, "scale() cannot stand inside cut()"};
  });
  return variable;
}

std::string Variable::label() const {
  const std::string text = spell(expression, Spelling::label);
  return expression.arguments.empty() || expression.kind == Expression::Kind::call
             ? text
             : "I(" + text + ")";
}

}  // namespace talweg
