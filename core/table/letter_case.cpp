#include "core/table/letter_case.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <unordered_map>
#include <vector>

#include "core/table/names.hpp"

namespace talweg {
namespace {

/// From the least like a word to the most.
enum class Likeness { code, letter, short_word, word };

/// Of one run of letters and digits.
Likeness likeness_of_run(const std::u32string& run) {
  const auto is_capital = [](char32_t letter) {
    return utf8proc_category(static_cast<utf8proc_int32_t>(letter)) == UTF8PROC_CATEGORY_LU;
  };
  const auto lower = [&](std::size_t k) {
    return utf8proc_tolower(static_cast<utf8proc_int32_t>(run[k]));
  };
  if (std::ranges::any_of(run, [](char32_t letter) { return letter >= '0' && letter <= '9'; }))
    return Likeness::code;
  if (run.size() == 1) return Likeness::letter;
  const bool inner_capital = std::any_of(run.begin() + 1, run.end(), is_capital);
  if (inner_capital && !std::ranges::all_of(run, is_capital)) return Likeness::code;
  bool doubled = true;  // As in the genotype AABB, or the rating BBB.
  for (std::size_t k = 0; k < run.size(); ++k) {
    doubled = doubled && ((k > 0 && lower(k) == lower(k - 1)) ||
                          (k + 1 < run.size() && lower(k) == lower(k + 1)));
  }
  return doubled ? Likeness::code : run.size() == 2 ? Likeness::short_word : Likeness::word;
}

/// That of its run that is most like a word.
Likeness likeness_of(const std::string& text) {
  const std::string whole = composed(text) + ' ';
  Likeness best = Likeness::code;
  std::u32string run;
  for (std::string_view rest = whole; !rest.empty();) {
    utf8proc_int32_t letter = 0;
    const utf8proc_ssize_t bytes = utf8proc_iterate(
        reinterpret_cast<const utf8proc_uint8_t*>(rest.data()), std::ssize(rest), &letter);
    if (bytes <= 0) return Likeness::code;
    rest.remove_prefix(bytes);
    const utf8proc_category_t category = utf8proc_category(letter);
    if (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NO) {
      run += static_cast<char32_t>(letter);
    } else if (!run.empty()) {
      best = std::max(best, likeness_of_run(run));
      run.clear();
    }
  }
  return best;
}

}  // namespace

bool are_words(std::span<const std::string> texts) {
  std::unordered_map<std::string, std::vector<const std::string*>> groups;
  for (const std::string& text : texts) groups[folded(text)].push_back(&text);
  std::size_t words = 0;
  std::size_t letters = 0;
  for (const auto& [key, spellings] : groups) {
    Likeness least = Likeness::word;
    bool differ = false;
    for (const std::string* spelling : spellings) {
      least = std::min(least, likeness_of(*spelling));
      differ = differ || composed(*spelling) != composed(*spellings[0]);
    }
    if (differ && least < Likeness::short_word) return false;
    words += least == Likeness::word ? 1 : 0;
    letters += least == Likeness::letter ? 1 : 0;
  }
  // Initials such as M and F stand for words, where none comes in both cases.
  return 2 * words >= groups.size() || letters == groups.size();
}

}  // namespace talweg
