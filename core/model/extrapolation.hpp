#pragma once

#include "core/table/names.hpp"
#include "talweg/model.hpp"

namespace talweg {

/// Those of the model's ranges that matter. Nothing is learnt of an offset, and a category is the
/// same beyond its column's range.
std::vector<TrainingRange> extrapolated_ranges(const Model& model, const Recipe& recipe);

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
