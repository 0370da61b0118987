#include "tools/cli/text_table.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "tools/cli/console.hpp"

namespace talweg::cli {

void print_table(const std::vector<std::vector<std::string>>& rows, std::string_view alignment,
                 std::string_view indent) {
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
    fmt::print("{}\n", printable(line));
  }
}

std::string format_number(std::optional<double> value, int digits) {
  return value ? fmt::format("{:.{}g}", *value + 0.0, digits) : "-";
}

}  // namespace talweg::cli
