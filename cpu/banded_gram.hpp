#pragma once

#include <span>

#include "talweg/backend/rows.hpp"

namespace talweg::cpu {

/// Fills the upper triangle of a polynomial basis's Gram matrix from its first two diagonals.
/// Returns false if that may have left fewer digits than float32 has.
bool complete_from_band(const Basis& basis, std::span<double> gram);

}  // namespace talweg::cpu
