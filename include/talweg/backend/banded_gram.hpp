#pragma once

#include <span>

#include "talweg/backend/rows.hpp"

namespace talweg {

/// Asked for float32, the CPU fills in a polynomial's Gram matrix from its first two diagonals,
/// which as a rule leaves many more digits. This bounds the 2-norm of the error, with the matrix
/// scaled to a unit diagonal.
double banded_gram_error(const Basis& basis, std::span<const double> gram);

}  // namespace talweg
