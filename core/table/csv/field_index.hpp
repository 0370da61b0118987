#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/table/csv/fields.hpp"

// The reader's hot loops take a fifth less time with the newer bit instructions.
#if defined(__x86_64__) && defined(__GLIBC__) && __GNUC__ >= 12
#define TALWEG_ALSO_FOR_AVX2 [[gnu::target_clones("arch=x86-64-v3", "default")]]
#else
#define TALWEG_ALSO_FOR_AVX2
#endif

namespace talweg {

/// What a first look at some text finds.
struct ByteCensus {
  Index lines = 0;  ///< That end in it.
  bool has_quotes = false;
  bool has_odd_quotes = false;  ///< At which FieldIndex::scan would stop.
};

/// `text` starts a record.
ByteCensus census_of(std::string_view text, const Syntax& syntax);

/// False if no byte is a letter past F or f, as is so of numbers.
bool may_hold_words(std::string_view text);

/// Where the fields of many lines end. With that known, a column can be read in one tight loop,
/// and the processor works on several of its fields at once.
class FieldIndex {
 public:
  /// How far past the text it may read.
  static constexpr std::size_t kOverrun = 64;

  /// `text` starts a record. It stops early at a quote that needs a FieldCursor to judge: one
  /// inside a field, or one that runs over the end of a line.
  void scan(std::string_view text, const Syntax& syntax, bool has_quotes);

  /// How many of the first lines have exactly this many fields.
  Index regular_rows(Index columns) const;

  [[gnu::always_inline]] const char* start(Index number) const { return text_ + starts_[number]; }

  /// With any quotes, padding and carriage return.
  [[gnu::always_inline]] std::string_view field(Index number) const {
    return {start(number), start(number + 1) - 1};
  }

  /// One column's, by row.
  struct Fields {
    const char* text;
    const std::uint32_t* starts;
    Index stride;

    const char* start(Index row) const { return text + starts[row * stride]; }
    const char* end(Index row) const { return text + starts[row * stride + 1] - 1; }
  };

  Fields column(Index number, Index columns) const { return {text_, &starts_[number], columns}; }

 private:
  const char* text_ = nullptr;
  std::vector<std::uint32_t> starts_;       ///< Of each field.
  std::vector<std::uint32_t> line_starts_;  ///< Of each line after the first.
  Index fields_ = 0;
  Index lines_ = 0;
};

}  // namespace talweg
