#pragma once

#include "talweg/matrix_view.hpp"

namespace talweg {

inline constexpr Index kMaxColumns = 1'000'000;
inline constexpr Index kMaxLevels = 10'000'000;
/// Of a text column that was not asked for as a category. Beyond this it is taken for names.
inline constexpr Index kMaxGuessedLevels = 100'000;

/// Whole numbers from here up share their doubles with their neighbours.
inline constexpr double kFirstInexactInteger = 0x1p53;

}  // namespace talweg
