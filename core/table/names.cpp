#include "core/table/names.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <numeric>

#include "talweg/error.hpp"

namespace talweg {
namespace {

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

std::vector<std::string> names_of(const Table& table) {
  std::vector<std::string> names;
  names.reserve(table.columns.size());
  for (const Column& column : table.columns) names.push_back(column.name);
  return names;
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\u00A0";
  for (;;) {
    if (text.starts_with(' ') || text.starts_with('\t')) {
      text.remove_prefix(1);
    } else if (text.ends_with(' ') || text.ends_with('\t')) {
      text.remove_suffix(1);
    } else if (text.starts_with(kNoBreakSpace)) {
      text.remove_prefix(kNoBreakSpace.size());
    } else if (text.ends_with(kNoBreakSpace)) {
      text.remove_suffix(kNoBreakSpace.size());
    } else {
      return text;
    }
  }
}

std::string folded(std::string_view text) {
  utf8proc_uint8_t* mapped = nullptr;
  const utf8proc_ssize_t length = utf8proc_map(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &mapped,
      static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD |
                                     UTF8PROC_IGNORE));
  const std::unique_ptr<utf8proc_uint8_t, decltype(&std::free)> owner(mapped, std::free);
  if (length < 0) return std::string(text);
  return std::string(
      trimmed({reinterpret_cast<const char*>(mapped), static_cast<std::size_t>(length)}));
}

ColumnNames::ColumnNames(std::vector<std::string> names) : names_(std::move(names)) {
  for (Index j = 0; j < std::ssize(names_); ++j) exact_.emplace(names_[j], j);
}

ColumnNames::ColumnNames(const Table& table) : ColumnNames(names_of(table)) {}

std::optional<Index> ColumnNames::find(std::string_view name) const {
  if (const auto exact = exact_.find(std::string(name)); exact != exact_.end())
    return exact->second;
  const std::string key = folded(name);
  std::optional<Index> found;
  for (Index j = 0; j < std::ssize(names_); ++j) {
    if (folded(names_[j]) != key) continue;
    if (found) {
      throw InputError(fmt::format("'{}' could be column '{}' or '{}'; spell it exactly", name,
                                   names_[*found], names_[j]));
    }
    found = j;
  }
  return found;
}

Index ColumnNames::at(std::string_view name) const {
  constexpr std::size_t kCompared = 64;
  constexpr std::size_t kListed = 10;
  if (const std::optional<Index> found = find(name)) return *found;
  const std::string key = folded(name).substr(0, kCompared);
  const auto distance = [&](const std::string& other) {
    return edit_distance(key, folded(other).substr(0, kCompared));
  };
  const auto nearest = std::ranges::min_element(names_, {}, distance);
  if (nearest != names_.end() && distance(*nearest) <= (key.size() + 1) / 2 && key.size() > 1) {
    throw InputError(fmt::format("there is no column '{}'; did you mean '{}'?", name, *nearest));
  }
  const auto listed = names_.begin() + static_cast<Index>(std::min(names_.size(), kListed));
  throw InputError(fmt::format("there is no column '{}'; the columns are '{:.40}'{}", name,
                               fmt::join(names_.begin(), listed, "', '"),
                               listed == names_.end() ? "" : " and more"));
}

}  // namespace talweg
