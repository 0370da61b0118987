#pragma once

#include <optional>
#include <string>
#include <vector>

namespace talweg::cli {

/// Prints rows in aligned columns. `alignment` has a '<' or '>' for each column.
void print_table(const std::vector<std::vector<std::string>>& rows, std::string_view alignment,
                 std::string_view indent = "");

/// With that many significant digits, or "-" if there is none.
std::string format_number(std::optional<double> value, int digits);

}  // namespace talweg::cli
