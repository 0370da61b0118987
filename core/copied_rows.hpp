#pragma once

#include <vector>

#include "talweg/backend/rows.hpp"

namespace talweg {

/// A dense copy of some rows of a block, in the same precision and order of storage.
class CopiedRows {
 public:
  /// Lasts until the next call, which reuses the memory.
  RowBlock copy(const RowBlock& from, std::span<const Index> rows, int threads = 1);

 private:
  std::vector<double> columns_;
  std::vector<float> single_columns_;
  std::vector<double> target_;
  std::vector<double> weights_;
  std::vector<double> offsets_;
};

}  // namespace talweg
