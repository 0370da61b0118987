#pragma once

#include <span>

#include "core/table/names.hpp"

namespace talweg {

/// Finds a text among a category's levels, which it borrows.
class LevelFinder {
 public:
  LevelFinder(std::span<const std::string> names, bool any_case);

  std::optional<Index> find(const std::string& text);

 private:
  std::string key_of(const std::string& text) const;

  std::span<const std::string> names_;
  bool any_case_;
  std::unordered_map<std::string_view, Index> exact_;
  std::unordered_map<std::string, std::optional<Index>> by_key_;  ///< Made when it is first needed.
};

/// The first few levels, for a message.
std::string listed(std::span<const std::string> levels);

}  // namespace talweg
