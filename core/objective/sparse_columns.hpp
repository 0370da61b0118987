#pragma once

#include <span>
#include <vector>

#include "talweg/backend/double_double.hpp"

namespace talweg {

/// A square sparse matrix, built a column at a time.
class SparseColumns {
 public:
  struct Entry {
    Index row;
    DoubleDouble value;
  };

  explicit SparseColumns(Index size) {
    ends_.reserve(size);
    entries_.reserve(2 * size);
  }

  void add(Index row, DoubleDouble value) { entries_.push_back({row, value}); }
  void end_column() { ends_.push_back(std::ssize(entries_)); }

  Index size() const { return std::ssize(ends_); }

  std::span<const Entry> column(Index j) const {
    return {entries_.data() + (j == 0 ? 0 : ends_[j - 1]), entries_.data() + ends_[j]};
  }

  ExtendedVector times(std::span<const DoubleDouble> x) const {
    ExtendedVector product(size());
    for (Index j = 0; j < size(); ++j) {
      for (const Entry& entry : column(j)) product[entry.row] += entry.value * x[j];
    }
    return product;
  }

 private:
  std::vector<Entry> entries_;
  std::vector<Index> ends_;
};

}  // namespace talweg
