#pragma once

#include <algorithm>

#include "core/base/memory.hpp"
#include "talweg/table.hpp"

namespace talweg {

/// Calls visit(first row, count) once for a table that is in memory. For one that is not, it does
/// so for each stretch, and gives the pages back in between.
template <class Visit>
void in_stretches(const Table& table, Visit visit) {
  Index length = table.rows;
  if (table.release) {
    const auto read = 2 * table.features.row_entries() +
                      std::ranges::count_if(table.columns, [](const Column& column) {
                        return column.kind != ColumnKind::unread;
                      });
    length = static_cast<Index>(std::max(
        256.0, stretch_bytes(table.memory.value_or(0)) / (8 * static_cast<double>(read + 4))));
  }
  for (Index first = 0; first < table.rows; first += length) {
    visit(first, std::min(length, table.rows - first));
    if (table.release) table.release(first, std::min(length, table.rows - first));
  }
}

}  // namespace talweg
