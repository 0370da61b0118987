#include "core/output/text_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace talweg {

namespace {

constexpr std::size_t kGap = 2;

bool starts_letter(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80; }

std::size_t letters_in(std::string_view text) { return std::ranges::count_if(text, starts_letter); }

std::vector<std::size_t> column_widths(const TextTable& table, std::size_t longest_name) {
  std::vector<std::size_t> widths(table.alignment.size());
  for (const auto& row : table.rows) {
    for (std::size_t j = 0; j < row.size(); ++j) {
      if (const std::size_t letters = letters_in(row[j]); j > 0 || letters <= longest_name)
        widths[j] = std::max(widths[j], letters);
    }
  }
  while (!widths.empty() && widths.back() == 0) widths.pop_back();
  return widths;
}

/// At spaces, or anywhere in a word that is longer than a line.
std::vector<std::string> lines_of(std::string_view text, std::size_t width) {
  std::vector<std::string> lines;
  while (letters_in(text) > width) {
    std::size_t end = 0;
    for (std::size_t letters = 0; !starts_letter(text[end]) || letters++ < width;) ++end;
    const std::size_t space = text.rfind(' ', end);
    const bool at_space = space != std::string_view::npos && space > 0;
    lines.emplace_back(text.substr(0, at_space ? space : end));
    text.remove_prefix(at_space ? space + 1 : end);
  }
  lines.emplace_back(text);
  return lines;
}

std::string finished(std::string line) {
  std::ranges::replace(line, '\n', ' ');
  line.erase(line.find_last_not_of(' ') + 1);
  return printable(line) + "\n";
}

}  // namespace

void TextTable::erase_columns(std::size_t first, std::size_t count) {
  alignment.erase(first, count);
  for (auto& row : rows) {
    const auto at = [&](std::size_t j) {
      return row.begin() + static_cast<std::ptrdiff_t>(std::min(j, row.size()));
    };
    row.erase(at(first), at(first + count));
  }
}

std::size_t width_of(const TextTable& table, std::size_t longest_name) {
  std::size_t total = 0;
  for (const std::size_t width : column_widths(table, longest_name)) total += width + kGap;
  return std::max(total, kGap) - kGap;
}

std::string wrapped(std::string_view text, std::string_view indent) {
  std::string all;
  for (const std::string& line : lines_of(text, kLineWidth - indent.size()))
    all += finished(std::string(indent) + line);
  return all;
}

std::string aligned(const TextTable& table, std::string_view indent) {
  constexpr std::size_t kLeastWrapped = 24;
  const std::size_t room = kLineWidth - indent.size();
  std::vector<std::size_t> widths = column_widths(table, std::string::npos);
  if (widths.empty()) return "";
  const std::size_t last = widths.size() - 1;
  const bool wraps = last > 0 && table.alignment[last] == '<';
  std::size_t rest = 0;
  for (std::size_t j = 1; j <= last; ++j)
    rest += kGap + (wraps && j == last ? std::min(widths[j], kLeastWrapped) : widths[j]);
  if (table.alignment[0] == '<' && widths[0] + rest > room)
    widths[0] = column_widths(table, std::max(room, rest + 8) - rest).front();

  std::string text;
  for (const auto& row : table.rows) {
    std::string line(indent);
    for (std::size_t j = 0; j < std::min(row.size(), widths.size()); ++j) {
      std::string cell = row[j];
      if (letters_in(cell) > widths[j]) text += wrapped(std::exchange(cell, ""), indent);
      if (wraps && j == last) {
        const std::size_t start = letters_in(line);
        for (const std::string& part :
             lines_of(cell, std::max(kLineWidth, start + kLeastWrapped) - start))
          text += finished(std::exchange(line, std::string(start, ' ')) + part);
        line.clear();
      } else {
        const std::string padding(widths[j] - letters_in(cell), ' ');
        line.append(table.alignment[j] == '<' ? cell + padding : padding + cell).append(kGap, ' ');
      }
    }
    if (!line.empty()) text += finished(line);
  }
  return text;
}

std::string format_count(std::int64_t count) {
  return fmt::format("{}{}", count < 0 ? "-" : "", fmt::group_digits(std::abs(count)));
}

std::string format_plainly(double value, int digits) {
  const double size = std::abs(value);
  return size >= std::pow(10.0, digits) - 0.5 && size < 1e15 ? format_count(std::llround(value))
                                                             : format_number(value, digits);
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
