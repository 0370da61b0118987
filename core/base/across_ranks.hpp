#pragma once

#include <algorithm>
#include <cstring>
#include <numeric>

#include "talweg/ranks.hpp"

// Exchanges between ranks. With null `ranks` there is one process, and each returns what it is
// given.
namespace talweg {

/// Every rank's items, in order of rank.
template <class T>
  requires std::is_trivially_copyable_v<T>
std::vector<T> joined(Ranks* ranks, std::vector<T> items) {
  if (ranks == nullptr) return items;
  std::vector<T> all;
  for (const std::string& part :
       ranks->gather({reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T)})) {
    if (part.empty()) continue;
    all.resize(all.size() + part.size() / sizeof(T));
    std::memcpy(static_cast<void*>(&all[all.size() - part.size() / sizeof(T)]), part.data(),
                part.size());
  }
  return all;
}

inline std::vector<std::string> joined(Ranks* ranks, std::vector<std::string> texts) {
  if (ranks == nullptr) return texts;
  std::vector<std::size_t> sizes;
  std::vector<char> letters;
  for (const std::string& text : texts) {
    sizes.push_back(text.size());
    letters.insert(letters.end(), text.begin(), text.end());
  }
  letters = joined(ranks, std::move(letters));
  texts.clear();
  const char* next = letters.data();
  for (const std::size_t size : joined(ranks, std::move(sizes))) {
    texts.emplace_back(next, next + size);
    next += size;
  }
  return texts;
}

/// For counts and for doubles.
template <class Number>
std::vector<Number> added(Ranks* ranks, std::vector<Number> numbers) {
  if (ranks == nullptr) return numbers;
  std::vector<DoubleDouble> sums(numbers.size());
  for (std::size_t k = 0; k < sums.size(); ++k) sums[k].hi = static_cast<double>(numbers[k]);
  ranks->add(sums);
  for (std::size_t k = 0; k < sums.size(); ++k) numbers[k] = static_cast<Number>(sums[k].hi);
  return numbers;
}

template <class Number>
Number total_of(Ranks* ranks, Number number) {
  return ranks == nullptr ? number : added(ranks, std::vector{number}).front();
}

/// For a summary that merges by +=.
template <class Summary>
Summary merged(Ranks* ranks, const Summary& own) {
  if (ranks == nullptr) return own;
  Summary all;
  for (const Summary& part : joined(ranks, std::vector{own})) all += part;
  return all;
}

/// For a list of them, of the same length on every rank.
template <class Summary>
std::vector<Summary> merged_each(Ranks* ranks, std::vector<Summary> own) {
  if (ranks == nullptr) return own;
  std::vector<Summary> all(own.size());
  const std::vector<Summary> parts = joined(ranks, std::move(own));
  for (std::size_t k = 0; k < parts.size(); ++k) all[k % all.size()] += parts[k];
  return all;
}

inline double greatest_of(Ranks* ranks, double number) {
  return ranks == nullptr ? number : std::ranges::max(joined(ranks, std::vector{number}));
}

inline bool on_any(Ranks* ranks, bool holds) { return total_of(ranks, holds ? 1 : 0) > 0; }

}  // namespace talweg
