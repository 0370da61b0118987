#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "talweg/matrix_view.hpp"

namespace talweg {

class Ranks;

enum class ColumnKind {
  unread,
  number,
  text,
  date,  ///< Numbers: days since 1970-01-01.
};

struct Column {
  std::string name;
  ColumnKind kind = ColumnKind::unread;
  /// One column: numbers, or for text, positions in `levels`. NaN is a missing value.
  MatrixView values;
  bool complete = false;  ///< Known to have no missing value.
  /// The different texts, sorted.
  std::vector<std::string> levels;
  /// Why "all other columns" leaves this one out, such as "holds dates". Empty if it does not.
  std::string unfit;
  /// Why it cannot be read as numbers, though it looks as if it should be. Empty if nothing.
  std::string fault;
  /// Each row's field as it was written, if ReadOptions::verbatim names the column.
  std::vector<std::string> verbatim;
  /// In which its numbers arrived, though `values` may be a wider copy.
  Precision input_precision = Precision::float64;
};

struct Table {
  std::vector<Column> columns;
  Index rows = 0;
  /// Where a row came from, such as "houses.csv, line 7".
  std::function<std::string(Index row)> place;
  std::vector<std::string> notices;
  /// Keeps the columns' values alive.
  std::shared_ptr<const void> storage;
  std::vector<std::string> missing;  ///< As in ReadOptions.
  std::optional<double> memory;      ///< As in ReadOptions.
  int threads = 0;                   ///< As in ReadOptions.
  /// Set if the values are in a file that is too large for `memory`. It gives back the pages of
  /// rows that have been read.
  std::function<void(Index first_row, Index rows)> release;
  std::shared_ptr<Ranks> ranks;  ///< Set if these rows are one rank's share.
};

/// What the reader should make of a column.
enum class ColumnUse {
  skip,
  other,  ///< Numbers, dates or text, for one of "all other columns".
  infer,  ///< The same, for one that is named.
  label,  ///< The same, for one that is no predictor.
  number,
  text,
};

/// All but the encoding are worked out from the file unless they are given.
struct ReadOptions {
  std::optional<char> delimiter;  ///< A space stands for any run of spaces and tabs.
  std::optional<char> decimal;    ///< '.' or ','.
  std::string encoding;           ///< A name that iconv knows. The default is UTF-8.
  std::optional<Index> skip;      ///< Lines above the header.
  std::optional<bool> header;     ///< Without one, the columns are c1, c2, …
  /// More spellings of a missing value. A number matches by value.
  std::vector<std::string> missing;
  int threads = 0;  ///< Zero means one for each processor.

  /// Given the names, says what to make of each column. If unset, all are inferred.
  std::function<std::vector<ColumnUse>(const std::vector<std::string>& names)> select;
  std::vector<std::string> verbatim;
  /// The bytes that the table, and designs made from it, may hold in memory. The rest goes through
  /// a scratch file. The default is half of what is free.
  std::optional<double> memory;
  /// If set, each rank reads its own share of the rows.
  std::shared_ptr<Ranks> ranks;
};

/// Reads one table from delimited text, which may be gzipped, or from NumPy's .npy format. Several
/// text files must have the same columns, and "-" is standard input. Throws InputError.
Table read_table(const std::vector<std::string>& paths, const ReadOptions& options = {});

/// A column that is already in memory.
struct ColumnData {
  std::string name;
  /// Numbers, or positions in `texts` if there are any. NaN is a missing value.
  std::span<const double> values;
  std::vector<std::string> texts;
  bool category = false;  ///< The texts are levels, whatever they look like.
  bool date = false;      ///< The numbers are days since 1970-01-01.
};

/// Copies the columns that are selected; the others need only a name. Of the options, it uses
/// `select` and `missing`.
Table make_table(std::span<const ColumnData> columns, const ReadOptions& options = {});

/// What is left to do with a piece of a file, once those before it are done. It is called on the
/// caller's thread, with the notices that the piece adds.
using PieceFinish = std::function<void(std::span<const std::string> notices)>;

/// Reads a file of any size in bounded memory, calling `consume` with each piece of the table.
/// Rows of totals are kept, so that every row of the file has its row in some piece.
void stream_table(const std::string& path, const ReadOptions& options,
                  const std::function<void(const Table&)>& consume);

}  // namespace talweg
