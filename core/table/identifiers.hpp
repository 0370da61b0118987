#pragma once

#include "talweg/table.hpp"

namespace talweg {

/// Whether a column holds whole numbers that never repeat, as a frame's index does even after it is
/// sorted or filtered. All ranks must call it.
bool numbers_rows(const Table& table, const Column& column);

/// Marks as unfit each column that numbers the rows and is named so: id, house_id or HouseId.
void mark_identifiers(Table& table);

}  // namespace talweg
