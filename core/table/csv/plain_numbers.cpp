#include "core/table/csv/plain_numbers.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <utility>

#include "core/table/cells.hpp"

namespace talweg {
namespace {

constexpr double kUnread = std::numeric_limits<double>::quiet_NaN();

#ifdef __x86_64__
#define TALWEG_AVX2 gnu::target("avx2,fma,bmi,lzcnt")

constexpr Index kWindow = 16;  // A run of digits is read in the bytes that end with it.
constexpr Index kGroup = 64;
constexpr Index kExactDigits = 15;
constexpr std::size_t kExactPowers = 23;
constexpr std::int16_t kNoNumber = 1000;  // So many decimal places have no power.

/// Of ten, for either sign, and then NaN.
constexpr auto kPowers = [] {
  std::array<std::array<double, 2>, kExactPowers + 1> powers{{{1, -1}}};
  for (std::size_t k = 1; k < kExactPowers; ++k)
    powers.at(k) = {10 * powers.at(k - 1)[0], 10 * powers.at(k - 1)[1]};
  powers.back() = {kUnread, kUnread};
  return powers;
}();

/// How to read a run of one length, with its decimal mark in one place.
struct alignas(64) RunForm {
  std::array<std::int8_t, kWindow> sources{};  ///< Of each digit. Negative gives a zero.
  std::array<double, 2> divisors{kUnread, kUnread};
  std::int16_t places = kNoNumber;
  std::int16_t digits = 0;
  std::int16_t marks = 0;
};

constexpr RunForm run_form(Index length, Index after_mark) {
  RunForm form;
  form.sources.fill(-1);
  form.marks = after_mark < length ? 1 : 0;
  if (length - form.marks < 1 || length - form.marks > kExactDigits) return form;
  form.digits = static_cast<std::int16_t>(length - form.marks);
  form.places = static_cast<std::int16_t>(form.marks * after_mark);
  form.divisors = kPowers.at(form.places);
  for (Index k = 0; k < form.digits; ++k)
    form.sources.at(kWindow - 1 - k) =
        static_cast<std::int8_t>(kWindow - 1 - k - (k < after_mark ? 0 : 1));
  return form;
}

/// By length, and then by how many bytes follow the window's last mark.
constexpr auto kRunForms = [] {
  std::array<std::array<RunForm, kWindow + 1>, kWindow + 2> forms{};
  for (Index length = 0; length < std::ssize(forms); ++length) {
    for (Index after = 0; after <= kWindow; ++after)
      forms.at(length).at(after) = run_form(length, after);
  }
  return forms;
}();

/// Runs of digits, each with at most one mark.
class Runs {
 public:
  [[TALWEG_AVX2, gnu::always_inline]] const RunForm& read(Index k, const char* end,
                                                          std::size_t length, __m128i marks) {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(end - kWindow));
    const auto marked = static_cast<std::uint32_t>(_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, marks)));
    const RunForm& form =
        kRunForms[std::min<std::size_t>(length, kWindow + 1)][_lzcnt_u32(marked) - kWindow];
    digits_[k] = _mm_shuffle_epi8(_mm_sub_epi8(bytes, _mm_set1_epi8('0')),
                                  _mm_load_si128(reinterpret_cast<const __m128i*>(&form.sources)));
    return form;
  }

  /// Four of them, without their marks. All are NaN if any has another letter.
  [[TALWEG_AVX2, gnu::always_inline]] __m256d whole_numbers(Index k) const {
    __m256i halves[2] = {_mm256_set_m128i(digits_[k + 2], digits_[k]),
                         _mm256_set_m128i(digits_[k + 3], digits_[k + 1])};
    if (_mm256_movemask_epi8(_mm256_adds_epu8(_mm256_max_epu8(halves[0], halves[1]),
                                              _mm256_set1_epi8(127 - 9))) != 0) [[unlikely]]
      return _mm256_set1_pd(kUnread);
    for (__m256i& half : halves)
      half = _mm256_madd_epi16(_mm256_maddubs_epi16(half, _mm256_set1_epi16(256 + 10)),
                               _mm256_set1_epi32(65536 + 100));
    const __m256i eights = _mm256_madd_epi16(_mm256_packus_epi32(halves[0], halves[1]),
                                             _mm256_set1_epi32(65536 + 10000));
    const __m256i whole =
        _mm256_mul_epu32(eights, _mm256_set1_epi64x(100'000'000)) + _mm256_srli_epi64(eights, 32);
    const __m256d unit = _mm256_set1_pd(0x1p52);  // Its last bit is worth 1.
    return _mm256_or_pd(_mm256_castsi256_pd(whole), unit) - unit;
  }

 private:
  __m128i digits_[kGroup];
};

/// Such as e-05, at the end of a longer field.
[[gnu::always_inline]] inline bool has_exponent(const char* start, const char* end) {
  return (end[-4] | ' ') == 'e' && end - start > 4 && (end[-3] == '-' || end[-3] == '+') &&
         is_digit(end[-2]) && is_digit(end[-1]);
}

/// Fields of one run each. One exact division rounds each correctly.
class ShortFields {
 public:
  [[TALWEG_AVX2, gnu::always_inline]] void read(Index k, const char* start, const char* end,
                                                __m128i marks) {
    const Index negative = *start == '-' ? 1 : 0;
    divisors_[k] = runs_.read(k, end, end - start - negative, marks).divisors[negative];
  }

  [[TALWEG_AVX2, gnu::always_inline]] __m256d numbers(Index k) const {
    return runs_.whole_numbers(k) / _mm256_loadu_pd(divisors_ + k);
  }

 private:
  Runs runs_;
  double divisors_[kGroup];
};

/// Fields of two runs and perhaps an exponent, as programs write all of a float64's digits.
class LongFields {
 public:
  [[TALWEG_AVX2, gnu::always_inline]] void read(Index k, const char* start, const char* end,
                                                __m128i marks) {
    Index exponent = 0;
    if (has_exponent(start, end)) {
      exponent = Index{',' - end[-3]} *
                 (10 * (end[-2] - '0') + (end[-1] - '0'));  // + and − flank the comma.
      end -= 4;
    }
    const Index negative = *start == '-' ? 1 : 0;
    const Index length = end - start - negative;
    const Index last = std::clamp<Index>(length - 1, 0, kExactDigits);
    const RunForm& high = high_.read(k, end - last, length - last, marks);
    const RunForm& low = low_.read(k, end, last, marks);
    shifts_[k] = kPowers[low.digits][0];
    const std::size_t places =
        high.places + low.places + high.marks * (low.digits + low.marks * kNoNumber) - exponent;
    divisors_[k] = kPowers[std::min(places, kExactPowers)][negative];
  }

  /// The digits are held exactly in two parts, and so is the first quotient's remainder. A number
  /// is NaN if the error of the second quotient could change its rounding.
  [[TALWEG_AVX2, gnu::always_inline]] __m256d numbers(Index k) const {
    const __m256d shifts = _mm256_loadu_pd(shifts_ + k);
    const __m256d divisors = _mm256_loadu_pd(divisors_ + k);
    const __m256d high = high_.whole_numbers(k);
    const __m256d low = low_.whole_numbers(k);
    const __m256d shifted = high * shifts;
    const __m256d whole = shifted + low;
    const __m256d rest = _mm256_fmsub_pd(high, shifts, shifted) + (low - (whole - shifted));
    const __m256d first = whole / divisors;
    const __m256d second = (_mm256_fnmadd_pd(first, divisors, whole) + rest) / divisors;
    const __m256d above = first + second * (1 + 0x1p-48);
    const __m256d below = first + second * (1 - 0x1p-48);
    return _mm256_or_pd(above, _mm256_cmp_pd(above, below, _CMP_NEQ_UQ));
  }

 private:
  Runs high_;
  Runs low_;
  double shifts_[kGroup];
  double divisors_[kGroup];
};

/// Takes a carriage return and quotes off fields, if a column's first has them.
class Unwrapper {
 public:
  explicit Unwrapper(const FieldIndex::Fields& fields)
      : fields_(fields), wrapped_(fields.end(0)[-1] == '\r' || *fields.start(0) == '"') {}

  [[gnu::always_inline]] std::pair<const char*, const char*> operator()(Index row) const {
    const char* start = fields_.start(row);
    const char* end = fields_.end(row);
    if (!wrapped_) return {start, end};
    if (end[-1] == '\r') --end;
    if (*start == '"' && end[-1] == '"' && end - start > 2) return {start + 1, end - 1};
    return {start, end};
  }

 private:
  FieldIndex::Fields fields_;
  bool wrapped_;
};

/// There must be at least four, and the last four may repeat some. Each stage is a loop of its own,
/// short enough for the processor to overlap several fields.
template <class Group>
[[TALWEG_AVX2]] bool read_in_groups(const Unwrapper field, char decimal, std::span<double> values) {
  const __m128i marks = _mm_set1_epi8(decimal);
  __m256d sum = _mm256_setzero_pd();
  Group group;
  for (Index done = 0; done < std::ssize(values); done += kGroup) {
    const Index first = std::min(done, std::ssize(values) - 4);
    const Index count = std::min(kGroup, std::ssize(values) - first);
    for (Index k = 0; k < count; ++k) {
      const auto [start, end] = field(first + k);
      group.read(k, start, end, marks);
    }
    for (Index next = 0; next < count; next += 4) {
      const Index k = std::min(next, count - 4);
      const __m256d numbers = group.numbers(k);
      _mm256_storeu_pd(&values[first + k], numbers);
      __builtin_prefetch(&values[first + k] + values.size(), 1);  // For the next batch.
      sum += numbers;
    }
  }
  return _mm256_movemask_pd(_mm256_cmp_pd(sum, sum, _CMP_UNORD_Q)) == 0;
}
#endif

}  // namespace

bool read_plain_numbers(const FieldIndex& index, Index column, Index columns, char decimal,
                        std::span<double> values) {
#ifdef __x86_64__
  if (values.size() >= 4 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    const Unwrapper field(index.column(column, columns));
    bool any_long = false;
    for (Index row = 0; row < 4; ++row) {
      const auto [start, end] = field(row);
      any_long = any_long || end - start > kWindow || has_exponent(start, end);
    }
    return (any_long ? read_in_groups<LongFields> : read_in_groups<ShortFields>)(field, decimal,
                                                                                 values);
  }
#endif
  std::ranges::fill(values, kUnread);
  return false;
}

}  // namespace talweg
