#pragma once

#include <optional>

#include "core/formula/bins.hpp"
#include "core/formula/spline.hpp"

namespace talweg {

/// What a term is a product of: arithmetic on columns, a spline, or a category.
struct Variable {
  Expression expression;  ///< Its names are spelt as the table spells them.
  bool category = false;
  bool declared = false;  ///< A category by factor(), whatever its column looks like.
  /// Set if the expression is bs() or ns(). A Power's `level` then picks one of its functions.
  std::optional<Spline> spline;
  std::optional<Bins> bins;            ///< Set if it is cut(). Its levels' numbers count the bins.
  std::optional<Expression> baseline;  ///< What relevel() gave.

  /// Throws FormulaFault for an expression that cannot be evaluated.
  static Variable of(Expression expression, bool category);

  /// The arithmetic that it is of: what a spline or cut() takes, or else the whole expression.
  const Expression& data() const { return spline || bins ? expression.arguments[0] : expression; }
  /// A category whose levels are a column's own values, and not computed ones.
  bool is_column_category() const { return category && expression.kind == Expression::Kind::name; }
  /// As it stands in a term's name.
  std::string label() const;
};

}  // namespace talweg
