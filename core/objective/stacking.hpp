#pragma once

#include "core/objective/penalty.hpp"
#include "talweg/design.hpp"

// A multinomial's coefficients are its terms' for each label in turn.
namespace talweg {

/// A copy of the terms for each margin, if there are several.
Basis stacked(const Basis& own, Index margins);
/// The same factors and bounds for each label. Throws InputError for a bound on the intercept.
Penalty stacked(Penalty own, const Design& design);
/// One label's part of such a basis.
Basis unstacked(const Basis& basis);

/// Such as "x", or for a multinomial, "red: x".
std::string coefficient_name(const Design& design, Index j);
std::vector<std::string> coefficient_names(const Design& design);

}  // namespace talweg
