#include "core/table/column_store.hpp"

#include "talweg/backend/large_vector.hpp"

#include <algorithm>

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

ColumnPlaces allocate_columns(Table& table, std::span<const ColumnUse> uses, Index rows,
                              double budget) {
  const Index stored = std::ssize(uses) - std::ranges::count(uses, ColumnUse::skip);
  // A design takes a few more numbers for each row.
  const bool on_disk = 8 * static_cast<double>((stored + 4) * rows) > budget / 2;
  ColumnPlaces places{std::make_shared<ColumnStore>(stored, rows, on_disk),
                      std::vector<double*>(uses.size())};
  table.storage = places.store;
  if (places.store->on_disk()) {
    table.memory = budget;
    table.release = [store = places.store](Index first, Index count) {
      store->release(first, count);
    };
  }
  // The target goes last. The predictors then lie evenly, and a design can use them in place.
  Index next = 0;
  for (const bool last : {false, true}) {
    for (std::size_t j = 0; j < uses.size(); ++j) {
      if (uses[j] != ColumnUse::skip && (uses[j] >= ColumnUse::label) == last)
        places.values[j] = places.store->column(next++);
    }
  }
  return places;
}

}  // namespace talweg
