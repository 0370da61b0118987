#pragma once

#include <optional>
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

enum class DateOrder { unknown, month_first, day_first };

/// What a date such as 31/01/2024 shows of its order. Nothing for any other text.
std::optional<DateOrder> order_shown_by(std::string_view text);

/// Reads the texts in that order, or if it is unknown, in the one that fits them all.
Days to_days(std::span<const std::string> texts, DateOrder order);

}  // namespace talweg
