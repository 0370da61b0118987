#pragma once

#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "talweg/matrix_view.hpp"

/// Apache Arrow's C stream interface.
struct ArrowArrayStream;

namespace talweg {

class Ranks;

enum class ColumnKind {
  unread,
  number,
  text,
  date,  ///< Numbers: days since 1970-01-01.
};

/// How a column's values were given. A model records it, and reads new rows in the same way.
struct Notation {
  enum class Form {
    plain,
    date,
    boolean,      ///< 0 and 1, from typed truth values.
    truth_words,  ///< 0 and 1, from the texts False and True.
    words,        ///< Levels in which case makes no difference.
  };

  Form form = Form::plain;
  std::string sign;  ///< Such as $ or %, if the numbers had one.

  bool operator==(const Notation&) const = default;
};

struct Column {
  std::string name;
  ColumnKind kind = ColumnKind::unread;
  /// One column: numbers, or for text, positions in `levels`. NaN is a missing value.
  MatrixView values;
  bool complete = false;  ///< Known to have no missing value.
  /// The different texts: in their declared order, or else sorted.
  std::vector<std::string> levels;
  /// Why "all other columns" leaves this one out, such as "holds dates". Empty if it does not.
  std::string unfit;
  /// Why it cannot be read as numbers, though it looks as if it should be. Empty if nothing.
  std::string fault;
  /// Each row's field as it was written, if ReadOptions::verbatim names the column.
  std::vector<std::string> verbatim;
  /// In which its numbers arrived, though `values` may be a wider copy.
  Precision input_precision = Precision::float64;
  Notation notation;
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
  Index rows_dropped = 0;        ///< Lines below the header that are not rows, on all ranks.
  std::vector<std::string> not_missing;  ///< As in ReadOptions.
  /// A libsvm file's predictors, as compressed rows. Its only column is then the target.
  MatrixView features;
  Index first_feature = 1;  ///< The index that the file gives the first of them: 0 or 1.
};

/// What the reader should make of a column.
enum class ColumnUse {
  skip,
  other,     ///< Numbers, dates or text, for one of "all other columns".
  infer,     ///< The same, for one that is named.
  category,  ///< The same, but no two spellings become one value.
  label,     ///< As `infer`, for one that is no predictor.
  number,
  text,   ///< Levels, exactly as they are written.
  words,  ///< Levels, whatever their case.
};

/// Lines of a file, counted from 1, with both ends included.
struct LineRange {
  Index first = 1;
  Index last = std::numeric_limits<Index>::max();
};

/// From "A:B", where either end may be left out. Throws InputError.
LineRange parse_line_range(std::string_view text);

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
  /// Only these lines of text are read. Unless they start with a header, the nearest one above them
  /// names the columns.
  std::optional<LineRange> rows;
  /// Usual spellings of a missing value, such as NA, that are levels in a column of text.
  std::vector<std::string> not_missing;
};

/// Reads one table from delimited text, which may be gzipped, from Parquet, Arrow or libsvm files,
/// or from NumPy's .npy format. Several files must have the same columns, and "-" is standard
/// input. Throws InputError.
Table read_table(const std::vector<std::string>& paths, const ReadOptions& options = {});

/// A column that is already in memory.
struct ColumnData {
  std::string name;
  /// Numbers, or positions in `texts` if there are any. NaN is a missing value.
  std::span<const double> values;
  std::vector<std::string> texts;
  bool category = false;  ///< The texts are in a declared order. Otherwise they are sorted.
  bool date = false;      ///< The numbers are days since 1970-01-01.
  bool boolean = false;   ///< The numbers are truth values.
  Precision input_precision = Precision::float64;
  /// If set, it keeps the numbers alive, and the table borrows them.
  std::shared_ptr<const void> owner;
  /// If set, it has the column in place of all the above but the name. It is used up.
  ArrowArrayStream* stream = nullptr;
};

/// A table of typed columns, in which text is a category, and only NaN and nulls are missing.
/// Columns that are not selected need only a name. Of the options, it uses `select`, `missing`,
/// `threads` and `memory`.
Table make_table(std::span<const ColumnData> columns, const ReadOptions& options = {});

/// The same, from a stream of record batches, which it releases. Floating-point columns in one
/// piece are borrowed.
Table make_table(ArrowArrayStream& batches, const ReadOptions& options = {});

/// What is left to do with a piece of a file, once those before it are done. It is called on the
/// caller's thread, with the notices that the piece adds.
using PieceFinish = std::function<void(std::span<const std::string> notices)>;

/// Reads a file of any size in bounded memory, calling `consume` with each piece of the table.
/// Rows of totals are kept, so that every row of the file has its row in some piece.
void stream_table(const std::string& path, const ReadOptions& options,
                  const std::function<void(const Table&)>& consume);

}  // namespace talweg
