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

/// Reads the texts in the one order of day and month that fits them all.
Days to_days(std::span<const std::string> texts);

}  // namespace talweg
