#pragma once

#include <unordered_map>

#include "core/formula/recipe.hpp"
#include "talweg/many_fits.hpp"

namespace talweg {

/// Finds a number's place in a sorted list.
class NumberIndex {
 public:
  explicit NumberIndex(std::span<const double> sorted);

  /// −1 if it is not there.
  int find(double number) const;

 private:
  int find_by_value(double number) const;

  Index first_ = 0;
  std::vector<int> by_distance_;  ///< For whole numbers that lie close together.
  std::unordered_map<double, int> by_value_;
};

/// Finds the groups of rows of any table that has the keys' columns.
class GroupFinder {
 public:
  explicit GroupFinder(std::shared_ptr<const Grouping> grouping);

  const std::shared_ptr<const Grouping>& grouping() const { return grouping_; }
  /// −1 for a row that is in none.
  std::vector<int> groups_of(const RowSelection& rows, int threads) const;
  /// As Grouping::codes. NaN for a row with a level that its key lacks.
  std::vector<double> codes_of(const RowSelection& rows) const;

 private:
  std::shared_ptr<const Grouping> grouping_;
  std::vector<NumberIndex> levels_;
  NumberIndex codes_;
};

/// The combinations of these columns' values that the rows have.
Grouping learn_grouping(const std::vector<std::string>& columns, const TrainingRows& rows);

}  // namespace talweg
