#pragma once

#include "core/objective/problem.hpp"

namespace talweg {

enum class Scan { sample, all_rows };

/// A well-conditioned basis that spans the terms as written.
///
/// Each column is shifted by a middling value of its own and scaled to about 1. Its powers become
/// Newton polynomials on Leja points, which stay well conditioned however the values are spread,
/// and vanish exactly once the degree reaches the number of different values.
Basis stable_basis(const Problem& problem, Scan scan);

}  // namespace talweg
