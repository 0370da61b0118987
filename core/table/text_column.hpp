#pragma once

#include <map>
#include <span>

#include "core/table/column_store.hpp"
#include "core/table/dates.hpp"
#include "core/table/text_set.hpp"
#include "talweg/table.hpp"

namespace talweg {

/// Where a column's texts come from, which says how much may be made of them.
enum class TextOrigin {
  file,      ///< They may be numbers, dates, words or codes.
  strings,   ///< They are levels, or else identifiers.
  category,  ///< They are levels.
};

/// A column that was parsed as text. Its `values` are positions in `texts`, or NaN.
struct TextColumn {
  const ColumnStore& store;
  double* values;
  std::vector<std::string> texts;
  DateOrder& date_order;  ///< As in to_days.
  TextOrigin origin = TextOrigin::file;
  std::vector<std::string> order;  ///< Of the levels, if one is declared.
};

std::string stray_word_fault(const std::string& place, const std::string& column,
                             const std::string& text, char decimal);

/// Marks a column of numbers as incomplete, or as faulty.
void note_not_finite(double value, Index row, Column& column, const Table& table);

/// Decides from all its rows whether the column holds numbers, dates or levels, and rewrites its
/// values to suit.
void interpret(TextColumn text, ColumnUse use, char decimal, Column& column, Table& table);

/// How many of a column's numbers, other than zeros, have each sign.
using SignCounts = std::map<std::string, Index>;

/// Notes the sign of a column of numbers. It is a fault if they are not all in one unit.
void note_signs(const SignCounts& signs, const ColumnStore& store, Column& column, Table& table);

}  // namespace talweg
