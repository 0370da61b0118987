#pragma once

#include <string_view>

#include "talweg/backend/scalar_maths.hpp"

namespace talweg {

/// A loss's struct in families.inl, chosen at run time.
struct Family : FamilyTraits {
  std::string_view name;
  bool (*admits)(double target);
  double (*link)(double mean);
  double (*mean)(double margin);
  int (*open_side)(double target);
  double (*deviance)(double margin, double target);

  /// The loss can keep falling as coefficients grow for ever.
  bool may_lack_optimum() const { return !of_residual; }
};

const Family& family_of(Loss loss);

}  // namespace talweg
