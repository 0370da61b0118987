#pragma once

#include <limits>

#include "talweg/backend/sums.hpp"

namespace talweg {

inline constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
/// The rounding error of a few double-double operations.
inline constexpr double kExtendedEpsilon = 1e-31;

constexpr double epsilon_of(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::float32   ? std::numeric_limits<float>::epsilon()
         : arithmetic == Arithmetic::float64 ? kEpsilon
                                             : kExtendedEpsilon;
}

}  // namespace talweg
