#pragma once

#include <span>
#include <unordered_map>

#include "core/table/cells.hpp"
#include "core/table/csv/field_index.hpp"
#include "core/table/csv/layout.hpp"
#include "core/table/text_column.hpp"

namespace talweg {

/// What the parser does with a column.
struct ColumnPlan {
  enum class Action : char { skip, number, text };

  Action action = Action::skip;
  bool verbatim = false;
  double* values = nullptr;
};

inline constexpr int kWordsKept = 16;

/// A field that is not a number, in a column of numbers.
struct Word {
  Index column;
  Index row;
  std::string text;
};

/// A row with a field such as Total.
struct LabelledRow {
  Index row;
  const char* record;
  int word;  ///< As from totals_word.
};

/// Whole records that one thread parses.
struct Piece {
  const Layout* layout = nullptr;
  std::string_view text;
  std::string_view mapping;  ///< Of its file, if the pages are to be given back.
  ByteCensus census;
  Index first_line = 0;
  Index first_row = 0;
  Index capacity = 0;  ///< The most rows that it can have.

  bool cut_carefully = false;  ///< Since some quote may run over the end of a line.
  Index rows = 0;
  /// The (row, line) of each row that is not on the line after the row before it, counted within
  /// the piece.
  std::vector<std::pair<Index, Index>> line_jumps;
  std::vector<Index> gap_columns;     ///< Those with a missing value.
  std::vector<Word> words;            ///< Up to kWordsKept of each column.
  std::vector<Index> marked_columns;  ///< Those of numbers with a mark such as . or ***.
  std::vector<LabelledRow> labelled_rows;
  Omissions omissions;
  std::unordered_map<Index, SignCounts> signs;
  std::unordered_map<Index, TextSet> texts;  ///< The values of text columns are numbers in these.
  std::unordered_map<Index, std::vector<std::string>> verbatim;

  Piece unparsed() const {
    return {layout, text, mapping, census, first_line, first_row, capacity};
  }
};

/// Writes the piece's rows to the plans' values, or throws InputError. It counts what it skips:
/// repeats of the header, and blank lines and comments that lack a row's count of fields.
void parse_piece(Piece& piece, std::span<const ColumnPlan> plans, const MissingValues& missing);

}  // namespace talweg
