#include "core/table/csv/footer.hpp"

#include <algorithm>
#include <utility>

#include "core/table/cells.hpp"
#include "core/table/csv/sample.hpp"
#include "core/table/names.hpp"

namespace talweg {
namespace {

/// A line that could be a row is a note only if it has no number, and has prose where the rows have
/// numbers. A code among numbers, such as X or 10+, is not prose.
bool is_note(std::span<const std::string> fields, const Layout& layout,
             std::span<const ColumnUse> uses) {
  if (std::ranges::any_of(fields, is_value)) return false;
  if (!layout.fits(fields)) return true;
  const bool has_gaps = std::ranges::any_of(fields, &std::string::empty);
  return std::ranges::any_of(layout.value_columns, [&](std::size_t j) {
    if (j >= fields.size() || marks_gap(fields[j]) || layout.is_extra_missing(fields[j]) ||
        uses[j] == ColumnUse::category || uses[j] >= ColumnUse::text)
      return false;
    return has_gaps || (!is_digit(fields[j][0]) && !std::ranges::all_of(fields[j], in_name));
  });
}

}  // namespace

Footer footer_of(std::string_view text, const Layout& layout, std::span<const ColumnUse> uses) {
  const char newline = layout.syntax.newline;
  Footer footer{text.size()};
  Index empty_rows = 0;  // They belong to the footer only if a note stands above them.
  for (std::string_view above = text; !above.empty();) {
    const std::size_t start = above.substr(0, above.size() - 1).rfind(newline) + 1;
    const std::string_view line = above.substr(start);
    above = above.substr(0, start);
    // An odd quote ends a record that starts higher up.
    if (line.size() > kMaxRecordBytes || std::ranges::count(line, '"') % 2 == 1) break;
    const std::vector<std::string> fields = FieldCursor(line, layout.syntax).record();
    const bool fits = layout.fits(fields);
    if (!are_blank(fields)) {
      if (!(line.starts_with('#') && !fits) && !is_note(fields, layout, uses)) break;
      footer = {start, footer.notes + 1 + std::exchange(empty_rows, 0), 0};
    } else if (fits) {
      ++empty_rows;
    } else if (empty_rows == 0) {
      footer.begin = start;
      ++footer.first_note;
    }
  }
  return footer;
}

}  // namespace talweg
