#pragma once

#include <span>

#include "core/table/column_store.hpp"
#include "core/table/dates.hpp"
#include "talweg/table.hpp"

namespace talweg {

/// Stands for any text beyond those that a column lists, once it has over kMaxLevels.
inline constexpr double kUnlistedText = -1;

/// A column that was parsed as text. Its `values` are positions in `texts`, or NaN.
struct TextColumn {
  const ColumnStore& store;
  double* values;
  std::vector<std::string> texts;
  DateOrder& date_order;  ///< As in to_days.
};

std::string stray_word_fault(const std::string& place, const std::string& column,
                             const std::string& text, char decimal);

/// Marks a column of numbers as incomplete, or as faulty.
void note_not_finite(double value, Index row, Column& column, const Table& table);

/// Decides from all its rows whether the column holds numbers, dates or levels, and rewrites its
/// values to suit.
void interpret(TextColumn text, ColumnUse use, char decimal, Column& column, Table& table);

/// Sorting or filtering a frame leaves its index in any order, but still without repeats.
bool could_number_rows(std::span<const double> values);

}  // namespace talweg
