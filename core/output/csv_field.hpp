#pragma once

#include <string>
#include <string_view>

#include "core/table/cells.hpp"

namespace talweg {

/// A spreadsheet would run a field that starts like a formula, so that gets an apostrophe first.
inline void append_field(std::string& line, std::string_view text) {
  const bool runs = !text.empty() && std::string_view("=+-@\t\r").contains(text[0]) &&
                    !parse_number(text, '.') && !parse_number(text, ',');
  const bool quoted = text.find_first_of(",;\t\"\r\n") != std::string_view::npos;
  line += quoted ? "\"" : "";
  line += runs ? "'" : "";
  for (const char letter : text) line.append(letter == '"' ? 2 : 1, letter);
  line += quoted ? "\"" : "";
}

}  // namespace talweg
