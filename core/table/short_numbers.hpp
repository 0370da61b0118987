#pragma once

#include <span>

#include "core/table/field_index.hpp"

namespace talweg {

/// Reads one of the `columns` in the index's first rows, where its fields are up to 15 digits with
/// a sign and a decimal mark. It leaves NaN for the caller to read any other, and perhaps that
/// one's neighbour. It may look 16 bytes before a field's end.
void read_short_numbers(const FieldIndex& index, Index column, Index columns, char decimal,
                        std::span<double> values);

}  // namespace talweg
