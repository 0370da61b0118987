#pragma once

#include <compare>
#include <functional>
#include <string>
#include <vector>

#include "talweg/design.hpp"

namespace talweg {

/// A power of a numeric variable, the indicator of a category's level, or a function of a spline.
struct Power {
  Index variable = 0;
  Index level = kNone;
  int exponent = 1;

  auto operator<=>(const Power&) const = default;
};

/// A product of powers of different variables, in order of variable.
using Monomial = std::vector<Power>;

/// Throws InputError, with the count, if it is over the limit on terms.
void require_term_count(double count, Index limit = kMaxTerms);

/// All products of the variables up to a total degree, lowest degree first. Variables for which
/// `first_power_only` holds are not raised.
std::vector<Monomial> products_up_to(int degree, const std::vector<bool>& first_power_only);

/// The name of a term, such as `a^2:b`, given the name of a factor without its exponent.
std::string monomial_name(const Monomial& monomial,
                          const std::function<std::string(const Power&)>& base);

/// Terms as products of stored columns.
struct TermTree {
  Basis terms;
  std::vector<Monomial> monomials;  ///< Parallel to the terms.
  std::vector<Monomial> columns;
};

/// A term whose factors are all terms too is made from them as needed, which saves memory and lets
/// the solver use a stable basis. Any other gets a stored column of its own. The order is kept,
/// except that a factor moves ahead of its products.
TermTree arrange_terms(const std::vector<Monomial>& monomials, bool intercept);

}  // namespace talweg
