#pragma once

#include <span>

#include "core/table/csv/field_index.hpp"

namespace talweg {

/// Reads one of the `columns` in the index's first rows, where its fields are plain numbers of up
/// to 30 digits, none far from 1. It leaves NaN for the caller to read any other, and perhaps that
/// one's neighbours, and then returns false. It may look 16 bytes before a field's start.
bool read_plain_numbers(const FieldIndex& index, Index column, Index columns, char decimal,
                        std::span<double> values);

}  // namespace talweg
