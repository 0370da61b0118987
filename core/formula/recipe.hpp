#pragma once

#include <map>

#include "core/formula/term_algebra.hpp"

namespace talweg {

struct Standardisation {
  double mean = 0;
  double deviation = 1;
};

/// The levels of a category, sorted. They are `numbers` if its column held numbers.
struct Levels {
  std::vector<std::string> names;
  std::vector<double> numbers;
};

/// All that turns a table's rows into stored columns, what was learnt from training rows included.
struct Recipe {
  Expression target;
  std::vector<Variable> variables;
  std::vector<Levels> levels;  ///< Parallel to the variables.
  /// By the source spelling of the argument of scale().
  std::map<std::string, Standardisation> scales;
  std::vector<Monomial> columns;

  std::string name(const Monomial& monomial) const;
};

/// Some rows of a table.
class RowSelection {
 public:
  RowSelection(const Table& table, const ColumnNames& names, std::span<const Index> rows)
      : table_(table), names_(names), rows_(rows) {}

  Index size() const { return std::ssize(rows_); }
  const Column& column(const std::string& name) const { return table_.columns[names_.at(name)]; }
  std::vector<double> values(const Column& column) const;

  /// The rows' values in place, if they are the whole table.
  std::optional<MatrixView> view(const Column& column) const;

  /// Throws InputError, naming the row and its values in the columns that the expression uses.
  [[noreturn]] void fail(Index row, const Expression& expression, std::string_view problem) const;

  /// Throws InputError for a value that is undefined or overflows.
  std::vector<double> evaluate(const Expression& expression,
                               const std::map<std::string, Standardisation>& scales) const;

  /// Each row's position in `levels`, or NaN where its value is not one of them.
  std::vector<double> level_codes(const Column& column, const Levels& levels) const;

 private:
  const Table& table_;
  const ColumnNames& names_;
  std::span<const Index> rows_;
};

/// Weighted, and over the population. Empty `weights` are all 1.
Standardisation mean_and_deviation(std::span<const double> values, std::span<const double> weights);

/// Learns the scales and levels of the variables that the formula's terms use.
Recipe learn_recipe(const Formula& formula, const RowSelection& rows,
                    std::span<const double> weights);

struct StoredColumns {
  MatrixView view;
  std::shared_ptr<const void> storage;  ///< Null if the view is of the table's own memory.
};

/// Throws InputError for an undefined value, or a level that the recipe lacks.
StoredColumns stored_columns(const Recipe& recipe, const RowSelection& rows);

}  // namespace talweg
