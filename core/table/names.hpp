#pragma once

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

/// Finds columns by name: exactly, or else ignoring case and surrounding spaces.
class ColumnNames {
 public:
  explicit ColumnNames(std::vector<std::string> names);
  explicit ColumnNames(const Table& table);

  std::optional<Index> find(std::string_view name) const;

  /// Throws InputError, with the nearest name, if there is no such column.
  Index at(std::string_view name) const;

 private:
  std::vector<std::string> names_;
  std::unordered_map<std::string, Index> exact_;
};

}  // namespace talweg
