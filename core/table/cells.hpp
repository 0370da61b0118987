#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// What one field holds.
namespace talweg {

/// A finite number with this decimal mark, correctly rounded. Its whole part may be grouped in
/// thousands by the other mark, by spaces or by apostrophes.
std::optional<double> parse_number(std::string_view text, char decimal);

/// Such as 12%, $5 or 3.5 kg.
bool is_number_with_unit(std::string_view text, char decimal);

/// Such as Total or Grand total.
bool is_totals_label(std::string_view text);

inline bool may_start_totals_label(char first) {
  return (first | ' ') >= 'g' && (first | ' ') <= 't';
}

/// The spellings of a missing value.
class MissingValues {
 public:
  MissingValues(const std::vector<std::string>& extra, char decimal);

  bool has(std::string_view text) const;
  bool has_numbers() const { return !numbers_.empty(); }
  bool has(double number) const {
    for (const double marker : numbers_) {
      if (marker == number) return true;
    }
    return false;
  }

 private:
  std::vector<std::string> words_;
  std::vector<double> numbers_;
};

}  // namespace talweg
