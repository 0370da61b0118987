#pragma once

#include <optional>

#include "core/table/csv/fields.hpp"
#include "talweg/table.hpp"

namespace talweg {

struct Record {
  std::vector<std::string> fields;
  std::size_t begin = 0;  ///< In bytes.
  std::size_t end = 0;
  Index line = 0;  ///< Counted from 0.
  Index next_line = 0;
  bool comment = false;  ///< It starts with #.
};

/// The first records that are not empty, as one delimiter splits them.
struct RecordSample {
  Syntax syntax;
  std::vector<Record> records;
  std::size_t width = 0;  ///< The commonest count of fields.
  std::size_t body = 0;   ///< How many of the records stand above any notes at the end.
};

/// Splits the text by the delimiter that the options give, or else by the one that fits best.
/// If the text is `unfinished`, its last record is left out.
RecordSample sample_records(std::string_view text, bool unfinished, Syntax syntax,
                            std::optional<char> delimiter);

/// The mark that the numbers in the text show, if any does. Throws InputError if they could be read
/// either way.
std::optional<char> find_decimal(std::string_view text, const Syntax& syntax,
                                 const std::string& file, Index first_line);

/// A number, with either decimal mark and any sign.
bool is_numeric(std::string_view field);
/// That, or a date.
bool is_value(std::string_view field);

/// They hold nothing, or only DOS's mark of a file's end.
bool are_blank(std::span<const std::string> fields);

}  // namespace talweg
