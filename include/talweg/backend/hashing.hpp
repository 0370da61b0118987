#pragma once

#include <cstdint>

#include "talweg/backend/family.hpp"

namespace talweg {

/// SplitMix64's finaliser: a one-to-one map in which each bit moves all the others. Saved
/// checkpoints and seeded folds depend on it, so it must not change.
TALWEG_SHARED constexpr std::uint64_t mixed(std::uint64_t bits) {
  bits += 0x9E3779B97F4A7C15U;
  bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EBU;
  return bits ^ (bits >> 31U);
}

}  // namespace talweg
