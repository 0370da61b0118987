#include "core/table/short_numbers.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace talweg {

#ifdef __SSE2__
namespace {

/// Each stage is a loop of its own, short enough for the processor to overlap several fields.
class NumberGroup {
 public:
  static constexpr Index kMost = 64;

  /// Right-aligns each field's digits.
  void load(const FieldIndex& index, Index first, Index stride, Index count, char decimal) {
    static constexpr std::array kSigns{1.0, -1.0};
    count_ = count;
    for (Index i = 0; i < count; ++i) {
      const std::string_view field = index.field(first + i * stride);
      const char* end = field.data() + field.size();
      if (end[-1] == '\r') --end;
      const int negative = static_cast<int>(*field.data() == '-');
      const std::ptrdiff_t length = end - field.data() - negative;
      if (length < 1 || length > 15 || end[-1] == decimal) [[unlikely]] {
        digits_[i] = _mm_setzero_si128();
        numbers_[i] = NAN;
        continue;
      }
      digits_[i] =
          _mm_and_si128(_mm_sub_epi8(bytes_at(end - 16), _mm_set1_epi8('0')), last(length));
      numbers_[i] = kSigns[negative];
    }
    digits_[count] = _mm_setzero_si128();
    numbers_[count] = 1;
  }

  /// Moves each whole part up by a byte, over the mark.
  void remove_marks(char decimal) {
    static constexpr std::array<double, 17> kDivisors{
        1e15, 1e14, 1e13, 1e12, 1e11, 1e10, 1e9, 1e8, 1e7, 1e6, 1e5, 1e4, 1e3, 1e2, 1e1, 1, 1};
    const __m128i marks = _mm_set1_epi8(static_cast<char>(decimal - '0'));
    for (Index i = 0, count = count_; i < count; ++i) {
      const __m128i digits = digits_[i];
      const int mark = std::countr_zero(
          static_cast<unsigned>(_mm_movemask_epi8(_mm_cmpeq_epi8(digits, marks))) | 1U << 16U);
      const __m128i fraction = last(15 - mark + mark / 16 * 17);  // All of it, if there is no mark.
      digits_[i] = _mm_or_si128(_mm_and_si128(fraction, digits),
                                _mm_andnot_si128(fraction, _mm_slli_si128(digits, 1)));
      numbers_[i] *= kDivisors[mark];
    }
  }

  /// One exact division rounds each number correctly.
  void finish(double* to) {
    const auto in_fours = [](__m128i digits) {
      const __m128i pairs =
          _mm_srli_epi16(_mm_mullo_epi16(digits, _mm_set1_epi16(10 * 256 + 1)), 8);
      return _mm_madd_epi16(pairs, _mm_set1_epi32(65536 + 100));
    };
    for (Index i = 0, count = count_; i < count; i += 2) {
      const __m128i fours = _mm_packs_epi32(in_fours(digits_[i]), in_fours(digits_[i + 1]));
      const __m128i eights = _mm_shuffle_epi32(_mm_madd_epi16(fours, _mm_set1_epi32(65536 + 10000)),
                                               _MM_SHUFFLE(3, 1, 2, 0));
      const __m128d whole =
          _mm_cvtepi32_pd(eights) * 1e8 + _mm_cvtepi32_pd(_mm_srli_si128(eights, 8));
      _mm_storeu_pd(&numbers_[i], whole / _mm_loadu_pd(&numbers_[i]));
      const __m128i greatest = _mm_max_epu8(digits_[i], digits_[i + 1]);
      if (_mm_movemask_epi8(_mm_adds_epu8(greatest, _mm_set1_epi8(127 - 9))) != 0) [[unlikely]]
        numbers_[i] = numbers_[i + 1] = NAN;
    }
    std::copy_n(numbers_, count_, to);
  }

 private:
  static __m128i bytes_at(const char* from) {
    return _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
  }

  /// A mask of the last so many bytes.
  static __m128i last(std::ptrdiff_t bytes) {
    alignas(32) static constexpr std::array<std::int64_t, 4> kZerosThenOnes{0, 0, -1, -1};
    return bytes_at(reinterpret_cast<const char*>(kZerosThenOnes.data()) + bytes);
  }

  Index count_;
  __m128i digits_[kMost + 1];
  double numbers_[kMost + 1];  ///< The signs, then the divisors, then the values.
};

}  // namespace

TALWEG_ALSO_FOR_AVX2 [[gnu::flatten]] void read_short_numbers(const FieldIndex& index, Index column,
                                                              Index columns, char decimal,
                                                              std::span<double> values) {
  NumberGroup group;
  for (Index first = 0; first < std::ssize(values); first += NumberGroup::kMost) {
    const Index count = std::min(NumberGroup::kMost, std::ssize(values) - first);
    for (Index i = 0; i < count; i += 8) __builtin_prefetch(&values[first + i], 1);
    group.load(index, first * columns + column, columns, count, decimal);
    group.remove_marks(decimal);
    group.finish(&values[first]);
  }
}
#else
void read_short_numbers(const FieldIndex&, Index, Index, char, std::span<double> values) {
  std::ranges::fill(values, NAN);
}
#endif

}  // namespace talweg
