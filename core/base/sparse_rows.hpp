#pragma once

#include <span>
#include <vector>

#include "talweg/backend/level_gram.hpp"

namespace talweg {

/// A sparse matrix of the solver's own, by rows. A row's entries are in no order.
class SparseRows {
 public:
  struct Entry {
    std::int32_t column;
    double value;
  };

  SparseRows() = default;
  /// Each pair is a row, a column and a value. Those in the same place add up, and zeros are left
  /// out.
  SparseRows(std::span<const LevelPair> pairs, Index rows, Index columns);

  void add(Index column, double value) {
    entries_.push_back({static_cast<std::int32_t>(column), value});
  }
  void end_row() { starts_.push_back(std::ssize(entries_)); }

  Index rows() const { return std::ssize(starts_) - 1; }
  Index entries() const { return std::ssize(entries_); }
  /// The first row that starts at or after that many entries.
  Index row_at(Index entry) const {
    return std::ranges::lower_bound(starts_, entry) - starts_.begin();
  }
  std::span<const Entry> row(Index i) const {
    return {entries_.data() + starts_[i], entries_.data() + starts_[i + 1]};
  }
  std::vector<LevelPair> pairs() const;

 private:
  std::vector<Index> starts_{0};
  std::vector<Entry> entries_;
};

}  // namespace talweg
