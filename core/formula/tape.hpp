#pragma once

#include <span>

#include "core/formula/expression.hpp"
#include "core/formula/functions.hpp"

namespace talweg {

/// An expression as a list of operations, which run forward for its value and backward for its
/// gradient.
class Tape {
 public:
  /// Throws InputError, pointing at the place, for a name that is not a variable.
  Tape(const std::string& source, const std::vector<std::string>& variables);

  double value(std::span<const double> point);
  /// At the point of the last value.
  std::vector<double> gradient() const;
  /// The first part that was not finite there, as it is spelt. Empty if there is none.
  std::string undefined_part() const;

 private:
  struct Node {
    char operation;  ///< One of + - * / ^, or n for a number, v for a variable, f for a function.
    std::size_t left = 0;
    std::size_t right = 0;
    double value = 0;
    const Function* function = nullptr;
    const Expression* source = nullptr;
  };

  std::size_t record(const Expression& expression);
  std::size_t add(Node node, const Expression& source);

  const std::string& source_;
  const std::vector<std::string>& variables_;
  Expression expression_;
  std::vector<Node> nodes_;
};

}  // namespace talweg
