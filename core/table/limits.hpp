#pragma once

#include "talweg/matrix_view.hpp"

namespace talweg {

inline constexpr Index kMaxColumns = 1'000'000;
inline constexpr Index kMaxLevels = 100'000;

/// Whole numbers from here up share their doubles with their neighbours.
inline constexpr double kFirstInexactInteger = 0x1p53;

}  // namespace talweg
