#pragma once

#include "core/table/csv/fields.hpp"
#include "core/table/csv/omissions.hpp"
#include "core/table/source.hpp"
#include "talweg/table.hpp"

namespace talweg {

/// How a file of delimited text is arranged.
struct Layout {
  std::string file;
  Syntax syntax;
  bool has_rows = true;
  bool marks_decimals = false;  ///< Some number shows the decimal mark.
  std::vector<std::string> names;
  std::vector<bool> unnamed;
  std::vector<bool> mostly_words;          ///< In the first rows.
  std::vector<std::size_t> value_columns;  ///< Those of mostly numbers or dates, in the first rows.
  std::vector<std::string> header;         ///< As written. Empty if there is none.
  Index top_line = 1;                      ///< The first that is read.
  Index first_line = 1;                    ///< Of the data.
  std::vector<std::string> missing;        ///< As in ReadOptions.
  std::vector<std::string> notices;
  Omissions omissions;  ///< Above the first line of the data.

  std::string place(Index line) const;

  /// Whether a record has a field for each column. Empty ones past the last column are let be, and
  /// some programs leave out empty last fields, which is safe to allow only under no name.
  bool fits(std::span<const std::string> fields) const;

  bool is_extra_missing(const std::string& field) const;
};

/// Works out the layout from the start of the source, and consumes all that is above the data.
/// Throws InputError for what is not a table, and where the file is ambiguous.
Layout read_layout(Source& source, const ReadOptions& options);

int reading_threads(const ReadOptions& options);

/// What the options make of each column.
std::vector<ColumnUse> uses_of(const Layout& layout, const ReadOptions& options);

/// Throws InputError for a header alone.
void require_rows(const Layout& layout);

}  // namespace talweg
