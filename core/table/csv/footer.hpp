#pragma once

#include "core/table/csv/layout.hpp"

namespace talweg {

/// The notes and end markers below a table's rows, with the blank lines around them.
struct Footer {
  std::size_t begin = 0;  ///< In the text. If there is no footer, it is the text's size.
  Index notes = 0;        ///< Lines that are not blank.
  Index first_note = 0;   ///< Lines from `begin`.

  /// `line` is the one at `begin`.
  void count(Omissions& omissions, const Layout& layout, Index line) const {
    omissions.add(Omission::note, [&] { return layout.place(line + first_note); }, notes);
  }
};

/// `text` is whole records.
Footer footer_of(std::string_view text, const Layout& layout, std::span<const ColumnUse> uses);

}  // namespace talweg
