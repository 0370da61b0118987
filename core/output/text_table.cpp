#include "core/output/text_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace talweg {

std::string aligned(const TextTable& table, std::string_view indent) {
  const auto& rows = table.rows;
  const std::string& alignment = table.alignment;
  std::string text;
  std::vector<std::size_t> widths(alignment.size());
  for (const auto& row : rows) {
    for (std::size_t j = 0; j < row.size(); ++j) {
      const auto letters =
          std::ranges::count_if(row[j], [](unsigned char byte) { return (byte & 0xC0U) != 0x80; });
      widths[j] = std::max<std::size_t>(widths[j], letters);
    }
  }
  for (const auto& row : rows) {
    std::string line(indent);
    for (std::size_t j = 0; j < row.size(); ++j) {
      line += alignment[j] == '<' ? fmt::format("{:<{}}  ", row[j], widths[j])
                                  : fmt::format("{:>{}}  ", row[j], widths[j]);
    }
    line.erase(line.find_last_not_of(' ') + 1);
    std::ranges::replace(line, '\n', ' ');
    text += printable(line) + "\n";
  }
  return text;
}

std::string format_number(std::optional<double> value, int digits) {
  return value ? fmt::format("{:.{}g}", *value + 0.0, digits) : "-";
}

std::string printable(std::string_view text) {
  std::string shown(text);
  for (char& byte : shown) {
    if ((static_cast<unsigned char>(byte) < ' ' && byte != '\n') || byte == '\x7f') byte = '?';
  }
  return shown;
}

std::string format_duration(double seconds) {
  if (seconds < 0.9995) return fmt::format("{:.3g} ms", seconds * 1e3);
  if (seconds < 99.5) return fmt::format("{:.3g} s", seconds);
  const double whole = std::round(seconds);
  if (whole < 3600)
    return fmt::format("{:.0f} min {:02.0f} s", std::floor(whole / 60), std::fmod(whole, 60));
  if (whole < 48 * 3600) {
    return fmt::format("{:.0f} h {:02.0f} min", std::floor(whole / 3600),
                       std::floor(std::fmod(whole, 3600) / 60));
  }
  return fmt::format("{:.0f} days", whole / 86400);
}

}  // namespace talweg
