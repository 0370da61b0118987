#include <fast_float/fast_float.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <map>
#include <ranges>

#include "core/table/names.hpp"
#include "talweg/error.hpp"
#include "talweg/table.hpp"

namespace talweg {
namespace {

std::vector<std::string> split(std::string_view line) {
  if (line.ends_with('\r')) line.remove_suffix(1);
  std::vector<std::string> fields;
  for (const auto field : std::views::split(line, ',')) {
    fields.emplace_back(trimmed({field.begin(), field.end()}));
  }
  return fields;
}

}  // namespace

Table read_table(const std::vector<std::string>& paths, const ReadOptions& options) {
  if (paths.size() != 1) throw InputError("give one data file");
  const std::string& path = paths.front();
  std::ifstream file(path);
  std::string line;
  if (!std::getline(file, line))
    throw InputError(fmt::format("{} is empty or cannot be read", path));
  const std::vector<std::string> names = split(line);
  const std::vector<ColumnUse> uses =
      options.select ? options.select(names) : std::vector(names.size(), ColumnUse::infer);

  Table table;
  table.place = [path](Index row) { return fmt::format("{}, line {}", path, row + 2); };
  const auto values = std::make_shared<std::vector<std::vector<double>>>(names.size());
  for (; std::getline(file, line); ++table.rows) {
    const std::vector<std::string> fields = split(line);
    if (fields.size() != names.size()) {
      throw InputError(fmt::format("{} has {} fields, but the header has {}",
                                   table.place(table.rows), fields.size(), names.size()));
    }
    for (std::size_t j = 0; j < names.size(); ++j) {
      if (uses[j] == ColumnUse::skip) continue;
      const char* end = fields[j].data() + fields[j].size();
      double value = 0;
      const auto parsed = fast_float::from_chars(fields[j].data(), end, value);
      if (parsed.ec != std::errc() || parsed.ptr != end || !std::isfinite(value)) {
        throw InputError(fmt::format("{}, column {}: '{}' is not a number", table.place(table.rows),
                                     names[j], fields[j]));
      }
      (*values)[j].push_back(value);
    }
  }
  for (std::size_t j = 0; j < names.size(); ++j) {
    table.columns.push_back({names[j],
                             uses[j] == ColumnUse::skip ? ColumnKind::unread : ColumnKind::number,
                             MatrixView::by_columns((*values)[j].data(), table.rows, 1),
                             true,
                             {}});
  }
  table.storage = values;
  return table;
}

}  // namespace talweg
