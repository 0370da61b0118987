#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace talweg {

/// What the terminal and the reports both show.
struct TextTable {
  std::vector<std::vector<std::string>> rows;
  std::string alignment;  ///< A '<' or '>' for each column.
  bool headed = true;
};

std::string aligned(const TextTable& table, std::string_view indent = "");

/// Text with each control character but the line break replaced, so that names from a file cannot
/// steer the terminal.
std::string printable(std::string_view text);

/// With that many significant digits, or "-" if there is none.
std::string format_number(std::optional<double> value, int digits);

/// Such as "3.2 ms" or "2 h 05 min".
std::string format_duration(double seconds);

}  // namespace talweg
