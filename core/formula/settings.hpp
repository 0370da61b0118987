#pragma once

#include <initializer_list>
#include <map>
#include <optional>

#include "core/formula/expression.hpp"

namespace talweg {

/// What is wrong at a place in a formula, thrown by code that does not have its source.
struct FormulaFault {
  std::size_t position;
  std::string message;
};

/// Of pi, TRUE or FALSE.
std::optional<double> named_constant(std::string_view name);

/// The items of c(), or else the expression alone.
std::vector<Expression> items_of(const Expression& list);

/// Of a constant, c(), seq() or a:b. Throws FormulaFault.
std::vector<double> constant_numbers(const Expression& expression);

/// A call's arguments after the first, matched as in R: by keyword, and then by position. Each
/// method throws FormulaFault for a value of the wrong kind.
class Settings {
 public:
  Settings(const Expression& call, std::initializer_list<std::string_view> names);

  /// Null if it was not given.
  const Expression* find(std::string_view name) const;
  std::optional<int> whole(std::string_view name, int min, int max) const;
  bool flag(std::string_view name, bool usual) const;
  /// Sorted, and empty if it was not given.
  std::vector<double> numbers(std::string_view name) const;

 private:
  const Expression& call_;
  std::map<std::string_view, const Expression*> given_;
};

}  // namespace talweg
