#pragma once

#include "cpu/kernels/tile.hpp"
#include "cpu/machine.hpp"
#include "talweg/backend/level_gram.hpp"

namespace talweg::cpu {

/// As ResidentRows::level_gram, of rows in slots that have w ℓ″ as their weights.
LevelGram sum_level_gram(const Machine& machine, const RowSource& source,
                         std::span<const Index> border);

}  // namespace talweg::cpu
