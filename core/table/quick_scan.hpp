#pragma once

#include <fast_float/fast_float.h>

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "core/table/fields.hpp"

// The reader's hot path.
namespace talweg {

/// Finds delimiters and line breaks a block at a time. A field then need not be read before the
/// next can start, and the processor works on several at once.
class FieldEnds {
 public:
  /// How far past the end that it returns it may read.
  static constexpr std::size_t kBlock = 64;

  explicit FieldEnds(const Syntax& syntax)
      : delimiter_(syntax.delimiter), newline_(syntax.newline) {}

  void start_at(const char* position) {
    block_ = position;
    marks_ = marks_in(block_);
  }

  /// There must be one.
  [[gnu::always_inline]] const char* next() {
    while (marks_ == 0) start_at(block_ + kBlock);
    const char* end = block_ + std::countr_zero(marks_);
    marks_ &= marks_ - 1;
    return end;
  }

 private:
  std::uint64_t marks_in(const char* block) const {
    std::uint64_t marks = 0;
#ifdef __SSE2__
    for (std::size_t at = 0; at < kBlock; at += 16) {
      const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(block + at));
      const __m128i found = _mm_or_si128(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(delimiter_)),
                                         _mm_cmpeq_epi8(bytes, _mm_set1_epi8(newline_)));
      marks |= static_cast<std::uint64_t>(_mm_movemask_epi8(found)) << at;
    }
#else
    for (std::size_t at = 0; at < kBlock; ++at)
      marks |= std::uint64_t{block[at] == delimiter_ || block[at] == newline_} << at;
#endif
    return marks;
  }

  char delimiter_;
  char newline_;
  const char* block_ = nullptr;
  std::uint64_t marks_ = 0;
};

#ifdef __SSE2__
/// Reads up to 15 digits, with a sign and a decimal mark, and no branch on where those stand. One
/// exact division rounds them correctly.
[[gnu::always_inline]] inline bool read_short_number(const char* from, const char* end,
                                                     char decimal, double& value) {
  static constexpr std::array<double, 17> kDivisors{
      1e15, 1e14, 1e13, 1e12, 1e11, 1e10, 1e9, 1e8, 1e7, 1e6, 1e5, 1e4, 1e3, 1e2, 1e1, 1, 1};
  static constexpr std::array<std::int64_t, 4> kZerosThenOnes{0, 0, -1, -1};
  const auto load = [](const char* at) {
    return _mm_loadu_si128(reinterpret_cast<const __m128i*>(at));
  };
  const auto last = [&](std::ptrdiff_t bytes) {
    return load(reinterpret_cast<const char*>(kZerosThenOnes.data()) + bytes);
  };
  const bool negative = *from == '-';
  const std::ptrdiff_t length = end - from - static_cast<int>(negative);
  if (length < 1 || length > 15 || end[-1] == decimal) return false;

  const __m128i text = load(end - 16);
  __m128i digits = _mm_and_si128(_mm_sub_epi8(text, _mm_set1_epi8('0')), last(length));
  const auto marks = static_cast<unsigned>(
      _mm_movemask_epi8(_mm_and_si128(_mm_cmpeq_epi8(text, _mm_set1_epi8(decimal)), last(length))));
  const int mark = std::countr_zero(marks | 1U << 16U);
  // The whole part moves up by a byte, over the mark.
  const __m128i fraction = last(marks == 0 ? 16 : 15 - mark);
  digits = _mm_or_si128(_mm_and_si128(fraction, digits),
                        _mm_andnot_si128(fraction, _mm_slli_si128(digits, 1)));
  if (_mm_movemask_epi8(_mm_adds_epu8(digits, _mm_set1_epi8(127 - 9))) != 0) return false;

  const __m128i pairs = _mm_srli_epi16(_mm_mullo_epi16(digits, _mm_set1_epi16(10 * 256 + 1)), 8);
  const __m128i fours = _mm_madd_epi16(pairs, _mm_set1_epi32(65536 + 100));
  const __m128d eights =
      _mm_cvtepi32_pd(_mm_madd_epi16(_mm_packs_epi32(fours, fours), _mm_set1_epi32(65536 + 10000)));
  value = (eights[0] * 1e8 + eights[1]) / (kDivisors[mark] * (1 - 2 * static_cast<int>(negative)));
  return true;
}
#endif

/// Reads a field that is a finite number with no grouping. It may look 16 bytes before `end`.
[[gnu::always_inline]] inline bool read_plain_number(const char* from, const char* end,
                                                     char decimal, double& value) {
#ifdef __SSE2__
  if (read_short_number(from, end, decimal, value)) return true;
#endif
  const auto [stop, error] = fast_float::from_chars_advanced(
      from, end, value, fast_float::parse_options(fast_float::chars_format::general, decimal));
  return stop == end && error == std::errc() && std::isfinite(value);
}

}  // namespace talweg
