#include "core/table/cells.hpp"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/table/names.hpp"

namespace talweg {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_letter(char letter) { return (letter | ' ') >= 'a' && (letter | ' ') <= 'z'; }

/// `lower` must be in lower case.
bool starts_in_any_case(std::string_view text, std::string_view lower) {
  return text.size() >= lower.size() &&
         std::ranges::equal(text.substr(0, lower.size()), lower, {}, [](char letter) {
           return is_letter(letter) ? static_cast<char>(letter | ' ') : letter;
         });
}

bool take(std::string_view& text, std::initializer_list<std::string_view> prefixes) {
  for (const std::string_view prefix : prefixes) {
    if (!text.starts_with(prefix)) continue;
    text.remove_prefix(prefix.size());
    return true;
  }
  return false;
}

std::optional<double> parse_plain(std::string_view text, char decimal) {
  double value = 0;
  const auto [end, error] = fast_float::from_chars_advanced(
      text.data(), text.data() + text.size(), value,
      fast_float::parse_options(fast_float::chars_format::general, decimal));
  // Some versions call an underflow to zero an error, and all store the rounded value.
  if (error == std::errc::invalid_argument || end != text.data() + text.size() ||
      !std::isfinite(value))
    return std::nullopt;
  return value;
}

std::size_t leading_digits(std::string_view text) {
  return std::ranges::find_if_not(text, is_digit) - text.begin();
}

/// Groups have three digits, or two before the last, as in 1,23,456.
std::optional<double> parse_grouped(std::string_view text, char decimal) {
  std::size_t count = leading_digits(text);
  if (count == 0 || count > 3 || text[0] == '0') return std::nullopt;
  std::string plain(text.substr(0, count));
  text.remove_prefix(count);
  bool grouped = false;
  while (
      take(text, {decimal == '.' ? "," : ".", " ", "'", "\u2019", "\u00A0", "\u202F", "\u2009"})) {
    count = leading_digits(text);
    if (count != 3 && (count != 2 || decimal != '.' || text.substr(2, 1) != ","))
      return std::nullopt;
    plain += text.substr(0, count);
    text.remove_prefix(count);
    grouped = true;
  }
  return grouped ? parse_plain(plain.append(text), decimal) : std::nullopt;
}

}  // namespace

std::optional<double> parse_number(std::string_view text, char decimal) {
  if (const auto plain =
          text.empty() || is_letter(text[0]) ? std::nullopt : parse_plain(text, decimal))
    return plain;
  const bool negative = take(text, {"-", "\u2212"});
  if (!negative) take(text, {"+"});
  if (text.empty() || !(is_digit(text[0]) || text[0] == decimal)) return std::nullopt;
  std::optional<double> value = parse_plain(text, decimal);
  if (!value) value = parse_grouped(text, decimal);
  if (value && negative) *value = -*value;
  return value;
}

bool is_number_with_unit(std::string_view text, char decimal) {
  take(text, {"(", "-", "\u2212", "+", "<", ">", "~"});
  const bool marked = take(text, {"$", "€", "£", "¥", "₹", "US$", "R$", "USD ", "EUR ", "CHF "});
  const std::size_t last = text.find_last_of("0123456789");
  if (last == std::string_view::npos) return false;
  const std::string_view number = trimmed(text.substr(0, last + 1));
  if (!parse_number(number, decimal) && !parse_number(number, decimal == '.' ? ',' : '.'))
    return false;
  const std::string_view unit = trimmed(text.substr(last + 1));
  return marked || (!unit.empty() && unit.size() <= 5);
}

bool is_totals_label(std::string_view text) {
  static constexpr std::array<std::string_view, 12> kWords{
      "total", "totals", "grand total", "subtotal", "sub-total", "sum",
      "summe", "gesamt", "totaal",      "totale",   "somme",     "suma"};
  for (const std::string_view word : kWords) {
    if (starts_in_any_case(text, word) &&
        (text.size() == word.size() || !is_letter(text[word.size()])))
      return true;
  }
  return false;
}

MissingValues::MissingValues(const std::vector<std::string>& extra, char decimal) {
  for (const std::string& spelling : extra) {
    std::optional<double> number = parse_plain(spelling, '.');
    if (!number) number = parse_number(spelling, decimal);
    if (number) {
      numbers_.push_back(*number);
    } else {
      words_.push_back(spelling);
    }
  }
}

bool MissingValues::has(std::string_view text) const {
  if (text.empty() || std::ranges::find(words_, text) != words_.end()) return true;
  if (text[0] ==
      '#') {  // A spreadsheet's error, in any language, but not a colour or a number sign.
    return text.ends_with('!') || text.ends_with('?') || text == "#N/A" || text == "#NV" ||
           text == "#N/D" || text == "#NA";
  }
  const auto is = [&](std::string_view word) {
    return text.size() == word.size() && starts_in_any_case(text, word);
  };
  return text.size() <= 4 && (is("na") || is("nan") || is("n/a") || is("null") || is("?") ||
                              is("-nan") || is("<na>") || text == "NaT");
}

}  // namespace talweg
