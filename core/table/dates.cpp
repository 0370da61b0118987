#include "core/table/dates.hpp"

#include <fmt/format.h>

#include <array>
#include <chrono>
#include <cmath>
#include <optional>
#include <utility>

namespace talweg {
namespace {

/// A date's numbers in the order written, and its time of day.
struct Parts {
  std::array<int, 3> numbers{};
  std::array<std::size_t, 3> widths{};
  int count = 0;
  int named_month = -1;  ///< Which of the numbers was written as a name.
  double day_fraction = 0;
};

class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text) {}

  std::optional<Parts> scan() {
    Parts parts;
    if (text_.size() > 40) return std::nullopt;
    if (Scanner clock = *this; clock.time(parts) && clock.text_.empty()) return parts;
    char first_mark = 0;
    for (; parts.count < 3 && !text_.empty(); ++parts.count) {
      if (parts.count == 1) first_mark = text_[0];
      // Marks differ only around a month's name, as in "Jan 5, 2024".
      if (parts.count > 0 &&
          !(parts.count == 1 || parts.named_month >= 0 ? skip("-/., ") : skip({&first_mark, 1})))
        return std::nullopt;
      int& number = parts.numbers.at(parts.count);
      if (month(number)) {
        parts.named_month = parts.count;
      } else if (parts.widths.at(parts.count) = digits(number); parts.widths.at(parts.count) == 0) {
        return std::nullopt;
      }
    }
    const bool marked = parts.named_month >= 0 || first_mark == '-' || first_mark == '/' ||
                        (first_mark == '.' && parts.count == 3);
    const bool year_and_month =
        parts.count == 2 &&
        (parts.named_month >= 0 ||
         (parts.widths[0] == 4 && parts.widths[1] == 2 && parts.numbers[1] <= 12));
    const bool has_year = parts.widths[0] == 4 || parts.widths[2] == 4 || parts.widths[2] == 2;
    if (!marked || !(year_and_month || (parts.count == 3 && has_year && parts.widths[1] <= 2)))
      return std::nullopt;
    if (!text_.empty() && !(skip("T ,") && time(parts))) return std::nullopt;
    return text_.empty() ? std::optional(parts) : std::nullopt;
  }

 private:
  bool skip(std::string_view marks) {
    const std::size_t count = std::min(text_.size(), text_.find_first_not_of(marks));
    text_.remove_prefix(count);
    return count > 0;
  }

  std::size_t digits(int& value) {
    std::size_t count = 0;
    for (value = 0; count < std::min<std::size_t>(text_.size(), 4) && text_[count] >= '0' &&
                    text_[count] <= '9';
         ++count) {
      value = 10 * value + (text_[count] - '0');
    }
    text_.remove_prefix(count);
    return count;
  }

  bool month(int& value) {
    static constexpr std::array<std::string_view, 12> kMonths{
        "january", "february", "march",     "april",   "may",      "june",
        "july",    "august",   "september", "october", "november", "december"};
    std::string word;
    while (word.size() < text_.size() && (text_[word.size()] | ' ') >= 'a' &&
           (text_[word.size()] | ' ') <= 'z') {
      word += static_cast<char>(text_[word.size()] | ' ');
    }
    for (value = 1; value <= 12 && word.size() >= 3; ++value) {
      if (!kMonths.at(value - 1).starts_with(word)) continue;
      text_.remove_prefix(word.size());
      return true;
    }
    return false;
  }

  bool time(Parts& parts) {
    int hours = 0;
    int minutes = 0;
    int whole_seconds = 0;
    if (digits(hours) == 0 || hours > 24 || text_.empty()) return false;
    const char mark = text_[0];
    if (!skip(":.") || digits(minutes) != 2 || minutes > 59) return false;
    const bool has_seconds = skip({&mark, 1});
    if (has_seconds ? digits(whole_seconds) != 2 || whole_seconds > 60 : mark == '.') return false;
    double seconds = whole_seconds;
    if (skip(".")) {
      for (double place = 0.1; !text_.empty() && text_[0] >= '0' && text_[0] <= '9';
           place /= 10, text_.remove_prefix(1)) {
        seconds += place * (text_[0] - '0');
      }
    }
    skip(" ");
    if (text_ == "AM" || text_ == "PM" || text_ == "am" || text_ == "pm")
      hours = hours % 12 + ((text_[0] | ' ') == 'p' ? 12 : 0);
    if (text_.size() == 2 && (text_[1] | ' ') == 'm') text_ = {};
    if (text_ == "Z" || text_ == "UTC") text_ = {};
    if (const bool behind = text_.starts_with('-'); skip("+-")) {
      int zone = 0;
      int zone_minutes = 0;
      if (digits(zone) == 4) zone_minutes = std::exchange(zone, zone / 100) % 100;
      if (skip(":")) digits(zone_minutes);
      minutes += (behind ? 1 : -1) * (60 * zone + zone_minutes);
    }
    parts.day_fraction = (60.0 * (60 * hours + minutes) + seconds) / 86400;
    return true;
  }

  std::string_view text_;
};

std::optional<double> days_of(const Parts& parts, bool day_first) {
  if (parts.count == 0) return parts.day_fraction;
  const auto& [a, b, c] = parts.numbers;
  std::array<int, 3> ordered{c, day_first ? b : a, day_first ? a : b};
  if (parts.widths[0] == 4) {
    ordered = {a, b, parts.count == 2 ? 1 : c};
  } else if (parts.count == 2) {
    ordered = {b, a, 1};
  } else if (parts.named_month >= 0) {
    ordered = {c, parts.named_month == 0 ? a : b, parts.named_month == 0 ? b : a};
  }
  const auto [year, month, day] = ordered;
  const std::chrono::year_month_day date{std::chrono::year(year), std::chrono::month(month),
                                         std::chrono::day(day)};
  if (year < 1000 || month > 12 || day > 31 || !date.ok()) return std::nullopt;
  return static_cast<double>(std::chrono::sys_days(date).time_since_epoch().count()) +
         parts.day_fraction;
}

}  // namespace

bool looks_like_date(std::string_view text) { return Scanner(text).scan().has_value(); }

Days to_days(std::span<const std::string> texts, DateOrder& order) {
  std::array<Days, 2> readings;
  for (const std::string& text : texts) {
    const std::optional<Parts> parts = Scanner(text).scan();
    for (const bool day_first : {false, true}) {
      Days& reading = readings.at(day_first ? 1 : 0);
      const std::optional<double> days = parts ? days_of(*parts, day_first) : std::nullopt;
      reading.values.push_back(days.value_or(0));
      if (!days && reading.fault.empty()) {
        reading.fault = fmt::format(
            "'{:.40}' is not a date with a four-digit year, in the order of the others; write "
            "dates as 2024-01-31",
            text);
      }
    }
  }
  if (!settled(order) && readings[0].fault.empty() != readings[1].fault.empty())
    order = readings[0].fault.empty() ? DateOrder::month_first : DateOrder::day_first;
  if (order == DateOrder::day_first) return readings[1];
  if (order == DateOrder::month_first || !readings[0].fault.empty()) return readings[0];
  for (std::size_t k = 0; k < texts.size(); ++k) {
    if (readings[0].values[k] == readings[1].values[k]) continue;
    order = DateOrder::ambiguous;
    return {{},
            fmt::format("'{}' could have the day or the month first; write dates as 2024-01-31",
                        texts[k])};
  }
  return readings[0];
}

std::string spell_date(double days) {
  constexpr std::int64_t kMicrosecondsInDay = 86'400'000'000;
  if (!(std::abs(days) < 1e7)) return fmt::format("{}", days);
  const std::int64_t microseconds = std::llround((days - std::floor(days)) * kMicrosecondsInDay);
  const std::chrono::year_month_day date{std::chrono::sys_days(std::chrono::days(
      static_cast<std::int64_t>(std::floor(days)) + microseconds / kMicrosecondsInDay))};
  std::string text =
      fmt::format("{:04}-{:02}-{:02}", static_cast<int>(date.year()),
                  static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()));
  const std::chrono::hh_mm_ss time(std::chrono::microseconds(microseconds % kMicrosecondsInDay));
  if (time.to_duration().count() == 0) return text;
  text += fmt::format(" {:02}:{:02}:{:02}", time.hours().count(), time.minutes().count(),
                      time.seconds().count());
  return time.subseconds().count() == 0 ? text
                                        : text + fmt::format(".{:06}", time.subseconds().count());
}

}  // namespace talweg
