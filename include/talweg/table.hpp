#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "talweg/matrix_view.hpp"

namespace talweg {

enum class ColumnKind { unread, number, text };

struct Column {
  std::string name;
  ColumnKind kind = ColumnKind::unread;
  /// One column: numbers, or for text, positions in `levels`. NaN is a missing value.
  MatrixView values;
  bool complete = false;  ///< Known to have no missing value.
  /// The different texts, sorted.
  std::vector<std::string> levels;
};

struct Table {
  std::vector<Column> columns;
  Index rows = 0;
  /// Where a row came from, such as "houses.csv, line 7".
  std::function<std::string(Index row)> place;
  std::vector<std::string> notices;
  /// Keeps the columns' values alive.
  std::shared_ptr<const void> storage;
};

/// What the reader should make of a column.
enum class ColumnUse {
  skip,
  infer,     ///< Numbers or text. A word among numbers is an error.
  category,  ///< Numbers if all values are numbers, and otherwise text.
  number,
  text,
};

struct ReadOptions {
  /// Given the names, says what to make of each column. If unset, all are inferred.
  std::function<std::vector<ColumnUse>(const std::vector<std::string>& names)> select;
};

/// Reads one table from one or more files with the same columns. Throws InputError.
Table read_table(const std::vector<std::string>& paths, const ReadOptions& options = {});

}  // namespace talweg
