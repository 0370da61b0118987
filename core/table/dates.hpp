#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace talweg {

/// True for anything shaped like a date, a time of day, or both.
bool looks_like_date(std::string_view text);

struct Days {
  std::vector<double> values;  ///< Since 1970-01-01. A time of day is a fraction.
  std::string fault;           ///< Why there are none.
};

/// What some dates have shown of their order. It is `unknown` until one like 01/02/2024 comes.
enum class DateOrder : char { unknown, ambiguous, month_first, day_first };

inline bool settled(DateOrder order) { return order >= DateOrder::month_first; }

/// Reads the texts in `order` if it is settled. Otherwise it reads them in the one order that fits
/// them all, and adds to `order` what they show.
Days to_days(std::span<const std::string> texts, DateOrder& order);

/// As 2024-01-31, and with the time of day unless that is midnight.
std::string spell_date(double days);

}  // namespace talweg
