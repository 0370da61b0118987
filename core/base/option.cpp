#include "core/base/option.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cctype>

namespace talweg {
namespace {

std::string as_flag(std::string_view name, std::string_view value) {
  std::string flag = "--" + std::string(name);
  std::ranges::replace(flag, '_', '-');
  if (value.empty()) return flag;
  const bool takes_texts = name.ends_with("missing") || name == "ignore";
  return flag + (value.starts_with('-') ? '=' : ' ') +
         shell_word(takes_texts ? list_item(value) : std::string(value));
}

std::atomic<OptionSpeller> current_speller = as_flag;

}  // namespace

std::string list_item(std::string_view text) {
  std::string item;
  for (const char letter : text) item.append(letter == ',' ? "\\" : "") += letter;
  return item;
}

std::string shell_word(std::string_view word) {
  const auto safe = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
           std::string_view("-_./=,:+").find(letter) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, safe)) return std::string(word);
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + "'";
}

void set_option_speller(OptionSpeller speller) { current_speller = speller; }

std::string spelt(Option option, std::string_view value) {
#define TALWEG_NAME(name) #name,
  static constexpr std::array kNames{TALWEG_OPTIONS(TALWEG_NAME)};
#undef TALWEG_NAME
  return current_speller.load()(kNames.at(static_cast<std::size_t>(option)), value);
}

}  // namespace talweg
