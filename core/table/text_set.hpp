#pragma once

#include <cmath>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/table/limits.hpp"

namespace talweg {

/// Stands for any text beyond those that a column lists, once it has too many.
inline constexpr double kUnlistedText = -1;

/// Gives each different text a number, in order of first appearance.
class TextSet {
 public:
  std::optional<Index> find(std::string_view text) const {
    const auto found = numbers_.find(text);
    return found == numbers_.end() ? std::nullopt : std::optional(found->second);
  }

  Index add(std::string_view text) {
    if (const std::optional<Index> found = find(text)) return *found;
    return numbers_.emplace(texts_.emplace_back(text), std::ssize(numbers_)).first->second;
  }

  /// Each text's number. If the set is `bounded`, it stops growing past kMaxGuessedLevels.
  template <class Texts>
  std::vector<double> add_all(const Texts& texts, bool bounded) {
    std::vector<double> numbers(texts.size(), kUnlistedText);
    for (std::size_t k = 0;
         k < texts.size() && !(bounded && std::ssize(texts_) > kMaxGuessedLevels); ++k)
      numbers[k] = static_cast<double>(add(texts[k]));
    return numbers;
  }

  const std::deque<std::string>& texts() const { return texts_; }
  std::vector<std::string> list() const { return {texts_.begin(), texts_.end()}; }

 private:
  std::deque<std::string> texts_;
  std::unordered_map<std::string_view, Index> numbers_;
};

/// Replaces each value but NaN with the entry of `numbers` at that position.
inline void renumber(std::span<double> values, std::span<const double> numbers) {
  for (double& value : values) {
    if (!std::isnan(value)) value = numbers[static_cast<Index>(value)];
  }
}

}  // namespace talweg
