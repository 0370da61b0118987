#pragma once

#include "talweg/explore.hpp"

namespace talweg {

// These warn of columns that say what the target is, as those do that were worked out from it. They
// leave out those that can be nothing else, if any others remain.

/// Single columns that fix the target, or its label, or whether it is 0.
void find_telling_columns(const Table& table, Exploration& result);

/// A few columns whose sum, product or linear function is the target.
void find_identities(const Table& table, Exploration& result);

}  // namespace talweg
