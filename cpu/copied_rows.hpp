#pragma once

#include <memory>

#include "talweg/backend/rows.hpp"

namespace talweg::cpu {

/// Rows, and the memory that they point into unless it is the caller's.
struct HeldRows {
  RowBlock block;
  std::shared_ptr<const void> storage;
};

/// A copy of some rows of a block, stored as it is, without their folds.
HeldRows copy_rows(const RowBlock& from, std::span<const Index> rows, int threads);

}  // namespace talweg::cpu
