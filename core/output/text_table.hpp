#pragma once

#include <cstdint>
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

  /// From each row that has them.
  void erase_columns(std::size_t first, std::size_t count);
};

/// Summaries keep to this many columns.
inline constexpr std::size_t kLineWidth = 80;

/// In a line, leaving aside first cells that are longer than `longest_name`.
std::size_t width_of(const TextTable& table, std::size_t longest_name = kLineWidth);

/// Broken at spaces into lines, each of which ends in a line break.
std::string wrapped(std::string_view text, std::string_view indent = "");

/// To keep to the line's width, a long first cell gets a line of its own, and a last one is
/// wrapped.
std::string aligned(const TextTable& table, std::string_view indent = "");

/// Text with each control character but the line break replaced, so that names from a file cannot
/// steer the terminal.
std::string printable(std::string_view text);

/// With that many significant digits, or "-" if there is none.
std::string format_number(std::optional<double> value, int digits);

/// The same, but as 1,234,567 where that would be 1.23e+06.
std::string format_plainly(double value, int digits);

/// With a comma between thousands.
std::string format_count(std::int64_t count);

/// Such as "3.2 ms" or "2 h 05 min".
std::string format_duration(double seconds);

}  // namespace talweg
