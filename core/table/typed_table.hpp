#pragma once

#include "core/table/text_column.hpp"

// Tables from columns whose types are known: frames, and Parquet and Arrow files.
namespace talweg {

struct ColumnType {
  ColumnKind kind = ColumnKind::number;
  Notation::Form form = Notation::Form::plain;
  Precision precision = Precision::float64;
  bool long_integers = false;  ///< Its numbers may have more digits than a double.
  bool fractions = false;      ///< And some of them after the point.
  bool category = false;       ///< Its texts are declared to be levels.
  bool ordered = false;        ///< And their order is declared.
  bool readable = true;
  std::string unfit;  ///< As in Column.

  bool operator==(const ColumnType&) const = default;
};

/// Columns that are cut into batches of rows. Threads may call it at once.
class TypedSource {
 public:
  TypedSource() = default;
  TypedSource(const TypedSource&) = delete;
  TypedSource& operator=(const TypedSource&) = delete;
  virtual ~TypedSource() = default;

  virtual std::vector<Index> batch_rows() const = 0;
  virtual ColumnType type(Index column) const = 0;

  /// Writes one batch of a column, with NaN for a missing value. For text, and for long integers if
  /// `exactly`, it writes positions in the texts that it returns.
  virtual std::vector<std::string> write(Index batch, Index column, bool exactly,
                                         std::span<double> values) const = 0;

  /// All of a column of numbers, if it lies in one piece that lasts as long as this does.
  virtual std::optional<MatrixView> borrow(Index column) const = 0;

  /// As Table::place, for a row of the whole. It does not need this to last.
  virtual std::function<std::string(Index row)> places() const;
};

/// What is read of some named columns.
struct Selection {
  /// Throws InputError for a duplicate name, and for whatever `options.select` refuses.
  Selection(std::vector<std::string> column_names, const ReadOptions& options);

  std::vector<std::string> names;
  std::vector<ColumnUse> uses;
  std::vector<bool> verbatim;

  bool needs(std::size_t column) const {
    return uses[column] != ColumnUse::skip || verbatim[column];
  }
};

struct BatchRange {
  Index first;
  Index count;
};

/// The table goes to a scratch file if it would take over half of `budget` bytes.
Table typed_table(const std::shared_ptr<const TypedSource>& source, const Selection& selection,
                  BatchRange batches, const ReadOptions& options, double budget);

/// Replaces numbers with positions in the texts that it returns, which spell them.
std::vector<std::string> spell_numbers(std::span<double> values, Notation::Form form);

}  // namespace talweg
