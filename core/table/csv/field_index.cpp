#include "core/table/csv/field_index.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace talweg {
namespace {

using Mask = std::uint64_t;  // A bit for each byte of a block.

[[gnu::always_inline]] inline Mask places_of(char letter, const char* block) {
  Mask found = 0;
#ifdef __SSE2__
  for (std::size_t at = 0; at < FieldIndex::kOverrun; at += 16) {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(block + at));
    found |= static_cast<Mask>(_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(letter))))
             << at;
  }
#else
  for (std::size_t at = 0; at < FieldIndex::kOverrun; ++at)
    found |= Mask{block[at] == letter} << at;
#endif
  return found;
}

/// Each bit becomes the parity of those up to it.
[[gnu::always_inline]] inline Mask running_parity(Mask bits) {
  for (unsigned shift = 1; shift < 64; shift *= 2) bits ^= bits << shift;
  return bits;
}

/// Follows quotes from one block to the next.
class Quoting {
 public:
  /// Takes the `ends` that are inside quotes out of them. Returns the places that need a
  /// FieldCursor to judge: a quote inside a field, or the end of a line inside quotes.
  [[gnu::always_inline]] Mask follow(Mask quotes, Mask lines, Mask& ends) {
    const Mask openers = ends | quotes;
    const Mask may_open = openers << 1U | std::exchange(first_may_open_, openers >> 63U);
    if ((quotes | quoted_) == 0) return 0;
    const Mask inside = running_parity(quotes) ^ quoted_;
    ends &= ~inside;
    quoted_ = Mask{0} - (inside >> 63U);
    return inside & (lines | (quotes & ~may_open));
  }

 private:
  Mask quoted_ = 0;  ///< All ones if the block starts inside quotes.
  Mask first_may_open_ = 1;
};

/// Calls visit(block) for the whole text. The last is padded with `filler`.
template <class Visit>
[[gnu::always_inline]] inline void for_each_block(std::string_view text, char filler, Visit visit) {
  constexpr std::size_t kBlock = FieldIndex::kOverrun;
  const char* block = text.data();
  for (std::size_t left = text.size() / kBlock; left > 0; --left, block += kBlock) {
    __builtin_prefetch(block + 32 * kBlock);
    visit(block);
  }
  std::array<char, kBlock> last{};
  std::fill(std::copy_n(block, text.size() % kBlock, last.begin()), last.end(), filler);
  visit(last.data());
}

/// Writes `Group` places at a time, wanted or not, since their count cannot be foretold.
template <int Group>
[[gnu::always_inline]] inline void append_places(Mask bits, std::uint32_t offset,
                                                 std::uint32_t*& to) {
  std::uint32_t* next = to;
  to += std::popcount(bits);
  do {
#pragma GCC unroll 8
    for (int k = 0; k < Group; ++k) {
      *next++ = offset + std::countr_zero(bits);
      bits &= bits - 1;
    }
  } while (bits != 0);
}

}  // namespace

TALWEG_ALSO_FOR_AVX2 ByteCensus census_of(std::string_view text, const Syntax& syntax) {
  const char newline = syntax.newline;
  const char delimiter = syntax.delimiter;
  Index lines = 0;
  Mask quotes = 0;
  for_each_block(text, '0', [&](const char* block) __attribute__((always_inline)) {
    lines += std::popcount(places_of(newline, block));
    quotes |= places_of('"', block);
  });
  if (quotes == 0) return {lines};
  Quoting quoting;
  Mask odd = 0;
  for_each_block(text, newline, [&](const char* block) __attribute__((always_inline)) {
    const Mask breaks = places_of(newline, block);
    Mask ends = breaks | places_of(delimiter, block);
    odd |= quoting.follow(places_of('"', block), breaks, ends);
  });
  return {lines, true, odd != 0};
}

TALWEG_ALSO_FOR_AVX2 bool may_hold_words(std::string_view text) {
  unsigned char greatest = 0;
  for (const char letter : text) greatest = std::max<unsigned char>(greatest, letter | ' ');
  return greatest > 'f';
}

TALWEG_ALSO_FOR_AVX2 void FieldIndex::scan(std::string_view text, const Syntax& syntax,
                                           bool has_quotes) {
  text_ = text.data();
  const char newline = syntax.newline;
  const char delimiter = syntax.delimiter;
  if (starts_.size() < text.size() + kOverrun) {
    starts_.resize(text.size() + kOverrun);
    line_starts_.resize(text.size() + kOverrun);
  }
  std::uint32_t* next_field = starts_.data() + 1;
  std::uint32_t* next_line = line_starts_.data();
  Quoting quoting;
  for (std::uint32_t at = 0; at < text.size(); at += kOverrun) {
    const char* block = text.data() + at;
    __builtin_prefetch(block + 16 * kOverrun);
    const Mask lines = places_of(newline, block);
    Mask ends = lines | places_of(delimiter, block);
    Mask refused = text.size() - at < kOverrun ? Mask{1} << (text.size() - at) : 0;
    if (has_quotes) refused |= quoting.follow(places_of('"', block), lines, ends);
    const Mask accepted = ~refused & (refused - 1);
    append_places<8>(ends & accepted, at + 1, next_field);
    append_places<1>(lines & accepted, at + 1, next_line);
    if (refused != 0) break;
  }
  fields_ = next_field - starts_.data() - 1;
  lines_ = next_line - line_starts_.data();
}

Index FieldIndex::regular_rows(Index columns) const {
  Index rows = 0;
  while (rows < lines_ && (rows + 1) * columns <= fields_ &&
         starts_[(rows + 1) * columns] == line_starts_[rows])
    ++rows;
  return rows;
}

}  // namespace talweg
