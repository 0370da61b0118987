#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/table/limits.hpp"

namespace talweg {

inline constexpr std::size_t kMaxRecordBytes = std::size_t{64} << 20U;

struct Syntax {
  char delimiter = ',';  ///< A space stands for any run of spaces and tabs.
  char newline = '\n';   ///< '\r' only for a file with no '\n'.
  char decimal = '.';
};

/// Walks through delimited text a field at a time.
class FieldCursor {
 public:
  FieldCursor(std::string_view text, const Syntax& syntax)
      : next_(text.data()), end_(text.data() + text.size()), syntax_(syntax) {}

  bool done() const { return next_ == end_; }
  const char* position() const { return next_; }
  /// Line breaks passed so far.
  Index lines() const { return lines_; }

  /// The next field, unquoted and without surrounding spaces. It lasts until the next call.
  std::string_view field();
  /// The last field ended its record.
  bool record_ended() const { return ended_; }
  bool was_quoted() const { return was_quoted_; }
  /// The last field opened a quote that nothing closes.
  bool unclosed() const { return unclosed_; }

  /// The fields of the next record, as far as the limit on columns.
  std::vector<std::string> record();
  void skip_line();

  /// Moves to the start of a record, past lines that the caller has read.
  void skip_to(const char* start, Index lines) {
    next_ = start;
    lines_ += lines;
  }

 private:
  bool is_blank(char letter) const {
    return (letter == ' ' || letter == '\t' || letter == '\r') && letter != syntax_.newline &&
           (letter != syntax_.delimiter || letter == ' ');
  }
  void skip_blanks();
  std::string_view bare();
  std::string_view quoted();

  const char* next_;
  const char* end_;
  Syntax syntax_;
  Index lines_ = 0;
  bool ended_ = true;
  bool was_quoted_ = false;
  bool unclosed_ = false;
  std::string unquoted_;
};

/// The first line break at or after `from` that ends a record, or npos.
std::size_t record_end(std::string_view text, const Syntax& syntax, std::size_t from);

/// False if no quoted field runs over the end of a line.
bool may_span_lines(std::string_view text, const Syntax& syntax);

}  // namespace talweg
