#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// What one field holds.
namespace talweg {

/// The end of a number such as -12.5 or 3e-4 at `from`, or null. This is the hot path: it gives up
/// on anything that one exact operation cannot round correctly. It may look eight bytes ahead, and
/// a byte that ends a number must come before the text ends.
[[gnu::always_inline]] inline const char* scan_short_number(const char* from, char decimal,
                                                            double& value) {
  static constexpr std::array<double, 23> kPowers{1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                                  1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                                  1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
  const bool negative = *from == '-';
  const char* const first = from + (negative ? 1 : 0);
  const char* next = first;
  std::uint64_t digits = 0;
  const auto take_digits = [&] {
    for (; static_cast<unsigned char>(*next - '0') < 10; ++next)
      digits = 10 * digits + (*next - '0');
  };
  take_digits();
  if (next == first) return nullptr;
  std::ptrdiff_t places = 0;
  if (*next == decimal) {
    const char* const fraction = ++next;
    std::uint64_t word = 0;
    std::memcpy(&word, next, sizeof word);
    word ^= 0x3030303030303030U;
    const std::uint64_t others = ((word + 0x7676767676767676U) | word) & 0x8080808080808080U;
    // Up to eight digits at once, with no branch on how many there are.
    const unsigned count = others == 0 ? 8 : __builtin_ctzll(others) / 8U;
    if (count > 0) {
      word <<= 64 - 8 * count;
      word = (word * 10 + (word >> 8U)) & 0x00FF00FF00FF00FFU;
      word = (word * 100 + (word >> 16U)) & 0x0000FFFF0000FFFFU;
      word = (word * 10000 + (word >> 32U)) & 0xFFFFFFFFU;
      digits = digits * static_cast<std::uint32_t>(kPowers[count]) + word;
      next += count;
    }
    if (count == 8) take_digits();
    places = next - fraction;
  }
  if (next - first > 19 || digits >> 53U != 0 || (*next | ' ') == 'e') return nullptr;
  const double size = static_cast<double>(static_cast<std::int64_t>(digits)) / kPowers[places];
  value = negative ? -size : size;
  return next;
}

/// A finite number with this decimal mark, correctly rounded. Its whole part may be grouped in
/// thousands by the other mark, by spaces or by apostrophes.
std::optional<double> parse_number(std::string_view text, char decimal);

/// Such as 12%, $5 or 3.5 kg.
bool is_number_with_unit(std::string_view text, char decimal);

/// Such as Total or Grand total.
bool is_totals_label(std::string_view text);

/// The spellings of a missing value.
class MissingValues {
 public:
  MissingValues(const std::vector<std::string>& extra, char decimal);

  bool has(std::string_view text) const;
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
