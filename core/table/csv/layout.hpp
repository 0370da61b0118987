#pragma once

#include "core/table/csv/fields.hpp"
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
  std::vector<bool> mostly_words;   ///< In the first rows.
  std::vector<std::string> header;  ///< As written. Empty if there is none.
  Index first_line = 1;             ///< Of the data.
  std::vector<std::string> notices;
};

/// Works out the layout from the start of the source, and consumes all that is above the data.
/// Throws InputError for what is not a table, and where the file is ambiguous.
Layout read_layout(Source& source, const ReadOptions& options);

/// Throws InputError unless `text` is UTF-8.
void require_utf8(std::string_view text, const std::function<std::string()>& place);

int reading_threads(const ReadOptions& options);

/// What the options make of each column.
std::vector<ColumnUse> uses_of(const Layout& layout, const ReadOptions& options);

/// Throws InputError for a header alone.
void require_rows(const Layout& layout);

}  // namespace talweg
