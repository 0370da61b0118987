#include "core/formula/level_finder.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace talweg {

LevelFinder::LevelFinder(std::span<const std::string> names, bool any_case)
    : names_(names), any_case_(any_case) {
  for (const std::string& name : names_) exact_.emplace(name, exact_.size());
}

std::optional<Index> LevelFinder::find(const std::string& text) {
  if (const auto exact = exact_.find(text); exact != exact_.end()) return exact->second;
  for (std::size_t k = by_key_.empty() ? 0 : names_.size(); k < names_.size(); ++k) {
    // Two levels with one key are told apart only by their exact texts.
    const auto [entry, fresh] = by_key_.emplace(key_of(names_[k]), k);
    if (!fresh) entry->second.reset();
  }
  const auto found = by_key_.find(key_of(text));
  return found == by_key_.end() ? std::nullopt : found->second;
}

/// Programs spell a truth value as True, TRUE, true or 1.
std::string LevelFinder::key_of(const std::string& text) const {
  std::string key = folded(text);
  const bool binary = names_.size() <= 2;
  if (key == "true" || (key == "1" && binary)) return "true";
  if (key == "false" || (key == "0" && binary)) return "false";
  return any_case_ ? key : composed(text);
}

std::string listed(std::span<const std::string> levels) {
  constexpr std::size_t kListed = 10;
  return fmt::format("{}{}", fmt::join(levels.first(std::min(levels.size(), kListed)), ", "),
                     levels.size() > kListed ? " and others" : "");
}

}  // namespace talweg
