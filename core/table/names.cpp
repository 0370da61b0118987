#include "core/table/names.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <numeric>

#include "core/base/option.hpp"
#include "core/table/cells.hpp"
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

/// Text that is not UTF-8 stays as it is.
std::string normalized(std::string_view text, int options) {
  utf8proc_uint8_t* mapped = nullptr;
  const utf8proc_ssize_t length =
      utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text),
                   &mapped, static_cast<utf8proc_option_t>(options));
  const std::unique_ptr<utf8proc_uint8_t, decltype(&std::free)> owner(mapped, std::free);
  if (length < 0) return std::string(text);
  return {reinterpret_cast<const char*>(mapped), static_cast<std::size_t>(length)};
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
  return std::string(trimmed(
      normalized(text, UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE)));
}

std::string composed(std::string_view text) { return normalized(text, UTF8PROC_COMPOSE); }

void require_utf8(std::string_view text, const std::function<std::string()>& place) {
  for (utf8proc_int32_t letter = 0; !text.empty();) {
    const utf8proc_ssize_t bytes = utf8proc_iterate(
        reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &letter);
    if (bytes < 0) {
      throw InputError(fmt::format("{}: the text is not UTF-8; give its encoding, such as {}",
                                   place(), spelt(Option::encoding, "windows-1252")));
    }
    text.remove_prefix(bytes);
  }
}

bool in_name(char letter) {
  return is_digit(letter) || is_letter(letter) || letter == '_' || letter == '.' ||
         static_cast<unsigned char>(letter) >= 0x80;
}

bool starts_number(std::string_view text) {
  return !text.empty() &&
         (is_digit(text[0]) || (text[0] == '.' && text.size() > 1 && is_digit(text[1])));
}

std::string formula_name(const std::string& name) {
  if (!name.empty() && name != "." && !starts_number(name) && std::ranges::all_of(name, in_name))
    return name;
  std::string quoted = "`";
  for (const char letter : name) quoted.append(letter == '`' ? 2 : 1, letter);
  return quoted + "`";
}

ColumnNames::ColumnNames(std::vector<std::string> names) : names_(std::move(names)) {
  for (Index j = 0; j < std::ssize(names_); ++j) exact_.emplace(names_[j], j);
}

ColumnNames::ColumnNames(const Table& table) : ColumnNames(names_of(table)) {}

std::optional<Index> ColumnNames::find(std::string_view name) const {
  if (const auto exact = exact_.find(std::string(name)); exact != exact_.end())
    return exact->second;
  std::call_once(folded_->made, [&] {
    for (Index j = 0; j < std::ssize(names_); ++j) folded_->columns[folded(names_[j])].push_back(j);
  });
  const auto found = folded_->columns.find(folded(name));
  if (found == folded_->columns.end()) return std::nullopt;
  const std::vector<Index>& columns = found->second;
  if (columns.size() == 1) return columns[0];
  throw InputError(fmt::format("'{}' could be column '{}' or '{}'; spell it exactly", name,
                               names_[columns[0]], names_[columns[1]]));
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
    const std::string term = formula_name(*nearest);
    throw InputError(fmt::format("there is no column '{}'; did you mean '{}'{}?", name, *nearest,
                                 term == *nearest ? "" : " (in a formula, " + term + ")"));
  }
  const auto listed = names_.begin() + static_cast<Index>(std::min(names_.size(), kListed));
  throw InputError(fmt::format("there is no column '{}'; the columns are '{:.40}'{}", name,
                               fmt::join(names_.begin(), listed, "', '"),
                               listed == names_.end() ? "" : " and more"));
}

}  // namespace talweg
