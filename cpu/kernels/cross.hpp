#pragma once

#include "cpu/instruction_set.hpp"
#include "cpu/prefetcher.hpp"

namespace talweg::cpu {

/// Work is best split at multiples of this many columns.
inline constexpr Index kCrossUnit = 12;

/// result(i, j) += sign × column i · column j, for i in [first_row, last_row) and j in
/// [first_column, last_column), where i ≤ j. Entries just below the diagonal may change too.
struct CrossProducts {
  const void* columns;
  Precision precision;
  Index stride;
  Index depth;  ///< A multiple of 16.
  Index first_row;
  Index last_row;
  Index first_column;
  Index last_column;
  double sign;
  double* result;
  Index result_stride;
  Index result_first_column = 0;  ///< The j of the column that `result` points to.
};

/// Advances `ahead` once for each block of kCrossUnit results.
using CrossKernel = void (*)(const CrossProducts& work, Prefetcher& ahead);

CrossKernel cross_kernel(InstructionSet set);

}  // namespace talweg::cpu
