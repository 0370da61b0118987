#pragma once

#include <span>

#include "talweg/table.hpp"

namespace talweg {

/// A column that was parsed as text. Its `values` are positions in `texts`, or NaN.
struct TextColumn {
  std::span<double> values;
  std::vector<std::string> texts;
};

/// Decides from all its rows whether the column holds numbers, dates or levels, and rewrites its
/// values to suit.
void interpret(TextColumn text, ColumnUse use, char decimal, Column& column, Table& table);

}  // namespace talweg
