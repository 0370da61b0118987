#pragma once

#include <cmath>
#include <optional>

namespace talweg {

inline std::optional<double> if_finite(double value) {
  return std::isfinite(value) ? std::optional(value) : std::nullopt;
}

}  // namespace talweg
