#pragma once

#include <deque>
#include <span>
#include <unordered_map>

#include "core/table/cells.hpp"
#include "core/table/csv/field_index.hpp"
#include "core/table/csv/layout.hpp"

namespace talweg {

/// What the parser does with a column.
struct ColumnPlan {
  enum class Action : char { skip, number, text };

  Action action = Action::skip;
  bool verbatim = false;
  double* values = nullptr;
};

/// Gives each different text a number, in order of first appearance.
class TextSet {
 public:
  std::optional<Index> find(std::string_view text) const {
    const auto found = numbers_.find(text);
    return found == numbers_.end() ? std::nullopt : std::optional(found->second);
  }

  Index add(std::string_view text) {
    if (const std::optional<Index> found = find(text)) return *found;
    return numbers_.emplace(texts_.emplace_back(text), std::ssize(numbers_)).first->second;
  }

  const std::deque<std::string>& texts() const { return texts_; }

 private:
  std::deque<std::string> texts_;
  std::unordered_map<std::string_view, Index> numbers_;
};

inline constexpr int kWordsKept = 16;

/// A field that is not a number, in a column of numbers.
struct Word {
  Index column;
  Index row;
  std::string text;
};

/// Whole records that one thread parses.
struct Piece {
  const Layout* layout = nullptr;
  std::string_view text;
  std::string_view mapping;  ///< Of its file, if the pages are to be given back.
  Census census;
  Index first_line = 0;
  Index first_row = 0;
  Index capacity = 0;  ///< The most rows that it can have.

  bool cut_carefully = false;  ///< Since some quote may run over the end of a line.
  Index rows = 0;
  /// The (row, line) of each row that is not on the line after the row before it, counted within
  /// the piece.
  std::vector<std::pair<Index, Index>> line_jumps;
  std::vector<Index> gap_columns;            ///< Those with a missing value.
  std::vector<Word> words;                   ///< Up to kWordsKept of each column.
  std::vector<Index> labelled_rows;          ///< Those with a field such as Total.
  std::unordered_map<Index, TextSet> texts;  ///< The values of text columns are numbers in these.
  std::unordered_map<Index, std::vector<std::string>> verbatim;

  Piece unparsed() const {
    return {layout, text, mapping, census, first_line, first_row, capacity};
  }
};

/// Writes the piece's rows to the plans' values, or throws InputError. Comments and repeats of the
/// header are skipped, and unless `keep_empty`, so are records with only empty fields.
void parse_piece(Piece& piece, std::span<const ColumnPlan> plans, const MissingValues& missing,
                 bool keep_empty);

}  // namespace talweg
