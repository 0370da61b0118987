#pragma once

#include <memory>

#include "core/table/scratch_file.hpp"
#include "talweg/table.hpp"

namespace talweg {

/// Columns of doubles, one after another, in memory or in a scratch file.
class ColumnStore {
 public:
  ColumnStore(Index columns, Index rows, bool on_disk);

  bool on_disk() const { return file_ != nullptr; }
  double* column(Index k) const { return values_ + k * rows_; }

  /// For a store on disk. It is quicker than writing through the mapping.
  void write(const double* to, std::span<const double> values) const {
    file_->write(sizeof(double) * (to - values_), std::as_bytes(values));
  }

  /// Gives back the pages of these values, or of these rows of every column.
  void release(std::span<const double> values) const;
  void release(Index first, Index count) const;

  /// Calls visit(first row, count) for the first `rows` of one column, in bounded memory.
  template <class Visit>
  void scan(const double* values, Index rows, Visit visit) const {
    const Index length = on_disk() ? Index{1} << 18U : rows;
    for (Index first = 0; first < rows; first += length) {
      const Index count = std::min(length, rows - first);
      visit(first, count);
      release({values + first, values + first + count});
    }
  }

 private:
  Index columns_;
  Index rows_;
  std::unique_ptr<ScratchFile> file_;
  std::unique_ptr<double[]> memory_;
  double* values_;
};

/// Room in a table for some of its columns.
struct ColumnPlaces {
  std::shared_ptr<ColumnStore> store;
  std::vector<double*> values;  ///< Null for a column that is skipped.
};

/// Gives the table a store, which is on disk if it would take over half of `budget` bytes.
ColumnPlaces allocate_columns(Table& table, std::span<const ColumnUse> uses, Index rows,
                              double budget);

}  // namespace talweg
