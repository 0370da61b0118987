#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "talweg/table.hpp"

namespace talweg {

/// Text without surrounding spaces and tabs.
std::string_view trimmed(std::string_view text);

/// A key that is equal for texts that differ only in case, Unicode form or surrounding spaces.
std::string folded(std::string_view text);

/// A key that is equal for texts that look the same: Unicode's form NFC.
std::string composed(std::string_view text);

/// Throws InputError unless `text` is UTF-8.
void require_utf8(std::string_view text, const std::function<std::string()>& place);

/// How a formula's text is split into names and numbers.
bool in_name(char letter);
bool starts_number(std::string_view text);

/// A column's name as a formula must spell it: in backticks, unless it is one plain word.
std::string formula_name(const std::string& name);

/// Finds columns by name: exactly, or else ignoring case and surrounding spaces.
class ColumnNames {
 public:
  explicit ColumnNames(std::vector<std::string> names);
  explicit ColumnNames(const Table& table);

  std::optional<Index> find(std::string_view name) const;
  bool has_exactly(const std::string& name) const { return exact_.contains(name); }

  /// Throws InputError, with the nearest name, if there is no such column.
  Index at(std::string_view name) const;

 private:
  std::vector<std::string> names_;
  std::unordered_map<std::string, Index> exact_;
  /// By the folded name. Few names need it, so it is made when one first does.
  struct Folded {
    std::once_flag made;
    std::unordered_map<std::string, std::vector<Index>> columns;
  };
  std::shared_ptr<Folded> folded_ = std::make_shared<Folded>();
};

}  // namespace talweg
