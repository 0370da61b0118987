#pragma once

#include "core/table/names.hpp"
#include "talweg/design.hpp"

namespace talweg {

/// Counts the rows in which a predictor lies outside its training range.
class Extrapolation {
 public:
  /// Borrows the ranges.
  explicit Extrapolation(std::span<const TrainingRange> ranges)
      : ranges_(ranges), by_column_(ranges.size()) {}

  void add(const Table& table, const ColumnNames& names, std::span<const Index> rows);
  Extrapolation& operator+=(const Extrapolation& other);
  /// Empty if there were none.
  std::string notice() const;

 private:
  std::span<const TrainingRange> ranges_;
  std::vector<Index> by_column_;
  std::vector<bool> dates_ = std::vector<bool>(ranges_.size());
  Index rows_ = 0;
};

}  // namespace talweg
