#include "core/table/column_store.hpp"

#include "talweg/backend/large_vector.hpp"

namespace talweg {

ColumnStore::ColumnStore(Index columns, Index rows, bool on_disk) : columns_(columns), rows_(rows) {
  const std::size_t bytes = sizeof(double) * columns * rows;
  if (on_disk && bytes > 0) {
    file_ = std::make_unique<ScratchFile>();
    values_ = reinterpret_cast<double*>(file_->map(bytes));
    return;
  }
  memory_ = std::make_unique_for_overwrite<double[]>(columns * rows);
  values_ = memory_.get();
  prefer_huge_pages(values_, bytes);
}

void ColumnStore::release(std::span<const double> values) const {
  if (!on_disk()) return;
  release_pages({reinterpret_cast<const char*>(values_), sizeof(double) * columns_ * rows_},
                {reinterpret_cast<const char*>(values.data()), values.size_bytes()});
}

void ColumnStore::release(Index first, Index count) const {
  for (Index k = 0; k < columns_; ++k) release({column(k) + first, column(k) + first + count});
}

}  // namespace talweg
