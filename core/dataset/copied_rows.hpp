#pragma once

#include <vector>

#include "talweg/backend/rows.hpp"

namespace talweg {

/// A copy of some rows of a block, stored as it is.
class CopiedRows {
 public:
  /// Lasts until the next call, which reuses the memory. A sparse copy borrows `slot_of`.
  RowBlock copy(const RowBlock& from, std::span<const Index> rows, int threads = 1);

 private:
  MatrixView copy_slots(const MatrixView& from, std::span<const Index> rows);

  std::vector<double> columns_;
  std::vector<std::int32_t> places_;
  std::vector<float> single_columns_;
  std::vector<double> target_;
  std::vector<double> weights_;
  std::vector<double> offsets_;
};

}  // namespace talweg
