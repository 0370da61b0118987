#pragma once

#include "cpu/machine.hpp"
#include "talweg/backend/backend.hpp"

namespace talweg::cpu {

/// ResidentRows::ranges.
std::vector<Range> column_ranges(const Machine& machine, const RowBlock& rows,
                                 std::span<const Index> columns, Index stretches);

}  // namespace talweg::cpu
