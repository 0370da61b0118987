#include "core/table/cells.hpp"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/table/names.hpp"

namespace talweg {
namespace {

/// `lower` must be in lower case.
bool equal_in_any_case(std::string_view text, std::string_view lower) {
  return std::ranges::equal(text, lower, {}, [](char letter) {
    return is_letter(letter) ? static_cast<char>(letter | ' ') : letter;
  });
}

/// In any language, but not a colour, a number sign or an exclamation.
bool is_spreadsheet_error(std::string_view text) {
  if (!text.starts_with('#')) return false;
  if (text == "#N/A" || text == "#NV" || text == "#N/D" || text == "#NA") return true;
  return (text.ends_with('!') || text.ends_with('?')) && !is_digit(text[1]) &&
         std::ranges::none_of(text, [](char letter) { return letter >= 'a' && letter <= 'z'; });
}

constexpr std::array<std::string_view, 14> kMissingSpellings{"NA",   "na",   "NaN",  "nan",  "NAN",
                                                             "-nan", "N/A",  "n/a",  "null", "NULL",
                                                             "?",    "<NA>", "<na>", "NaT"};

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

std::optional<Amount> parse_amount(std::string_view text, char decimal) {
  static constexpr std::array<std::string_view, 18> kSigns{
      "%",  "US$", "R$", "A$", "C$", "$", "€",    "£",    "¥",
      "￥", "₹",   "₩",  "₽",  "₺",  "₪", "USD ", "EUR ", "CHF "};
  if (const std::optional<double> number = parse_number(text, decimal)) return Amount{*number};
  if (std::ranges::none_of(text, is_digit)) return std::nullopt;
  // Accounts put a negative amount in brackets, with its currency inside or before them.
  int minuses = 0;
  const auto take_minus = [&] {
    const bool brackets = text.starts_with('(') && text.ends_with(')');
    if (brackets) text = text.substr(1, text.size() - 2);
    if (brackets || take(text, {"-", "\u2212"})) ++minuses;
  };
  if (!take(text, {"+"})) take_minus();
  for (const std::string_view sign : kSigns) {
    if (text.starts_with(sign)) {
      text = trimmed(text.substr(sign.size()));
    } else if (text.ends_with(sign)) {
      text = trimmed(text.substr(0, text.size() - sign.size()));
      if (text.ends_with("\u202F")) text.remove_suffix(std::string_view("\u202F").size());
    } else {
      continue;
    }
    take_minus();
    const std::optional<double> number = parse_number(text, decimal);
    if (!number || minuses > 1 || *number < 0) return std::nullopt;
    return Amount{minuses > 0 ? -*number : *number, trimmed(sign)};
  }
  return std::nullopt;
}

bool is_number_with_unit(std::string_view text, char decimal) {
  take(text, {"(", "-", "\u2212", "+", "<", ">", "~"});
  const std::size_t last = text.find_last_of("0123456789");
  if (last == std::string_view::npos) return false;
  const std::string_view number = trimmed(text.substr(0, last + 1));
  if (!parse_amount(number, decimal) && !parse_amount(number, decimal == '.' ? ',' : '.'))
    return false;
  const std::string_view unit = trimmed(text.substr(last + 1));
  return !unit.empty() && unit.size() <= 5;
}

std::optional<int> totals_word(std::string_view text) {
  static constexpr std::array<std::string_view, 17> kWords{
      "total",  "totals",        "grand total",   "subtotal",    "sub-total", "sub total",
      "sum",    "summe",         "gesamt",        "gesamtsumme", "insgesamt", "totaal",
      "totale", "total general", "total général", "somme",       "suma"};
  if (text.ends_with(':')) text.remove_suffix(1);
  const auto* word = std::ranges::find_if(
      kWords, [&](std::string_view each) { return equal_in_any_case(text, each); });
  return word == kWords.end() ? std::nullopt : std::optional<int>(word - kWords.begin());
}

bool spells_missing(std::string_view text) {
  return text.empty() || is_spreadsheet_error(text) ||
         std::ranges::any_of(kMissingSpellings, [&](std::string_view spelling) {
           return text == spelling || equal_in_any_case(text, spelling);
         });
}

bool marks_gap(std::string_view text) {
  if (spells_missing(text) || text == "\u2026") return true;
  // One dash is not among them, since accounts write it for zero.
  return text != "-" && std::string_view(".:*?-").find(text[0]) != std::string_view::npos &&
         text.find_first_not_of(text[0]) == std::string_view::npos;
}

MissingValues::MissingValues(const std::vector<std::string>& extra, char decimal,
                             std::vector<std::string> not_missing)
    : not_missing_(std::move(not_missing)) {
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

bool MissingValues::has_extra(std::string_view text) const {
  return std::ranges::find(words_, text) != words_.end();
}

bool MissingValues::has(std::string_view text, bool quoted) const {
  if (text.empty() || has_extra(text)) return true;
  if (quoted || (text.size() > 4 && text[0] != '#')) return false;
  return (std::ranges::find(kMissingSpellings, text) != kMissingSpellings.end() ||
          is_spreadsheet_error(text)) &&
         std::ranges::find(not_missing_, text) == not_missing_.end();
}

}  // namespace talweg
