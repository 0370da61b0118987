#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// What one field holds.
namespace talweg {

inline bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
inline bool is_letter(char letter) { return (letter | ' ') >= 'a' && (letter | ' ') <= 'z'; }

/// A finite number with this decimal mark, correctly rounded. Its whole part may be grouped in
/// thousands by the other mark, by spaces or by apostrophes.
std::optional<double> parse_number(std::string_view text, char decimal);

struct Amount {
  double value = 0;
  std::string_view sign;  ///< A currency's, or %, or empty.
};

/// A number that may have a sign, as in 12%, -$5, ($5) or 5 €.
std::optional<Amount> parse_amount(std::string_view text, char decimal);

/// Such as 3.5 kg or <5.
bool is_number_with_unit(std::string_view text, char decimal);

/// Which of the words such as Total and Grand total the text is, if it is just that.
std::optional<int> totals_word(std::string_view text);

inline bool may_start_totals_word(char first) {
  return (first | ' ') >= 'g' && (first | ' ') <= 't';
}

/// A usual spelling of a missing value, such as NA or null, in any case.
bool spells_missing(std::string_view text);

/// That, or a mark such as . or ***. Among numbers or dates it is a gap, and among texts a level.
bool marks_gap(std::string_view text);

/// What is missing in any column.
class MissingValues {
 public:
  /// The lists are those of ReadOptions.
  MissingValues(const std::vector<std::string>& extra, char decimal,
                std::vector<std::string> not_missing = {});

  /// In quotes, a usual spelling is text.
  bool has(std::string_view text, bool quoted) const;
  bool has_extra(std::string_view text) const;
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
  std::vector<std::string> not_missing_;
};

}  // namespace talweg
