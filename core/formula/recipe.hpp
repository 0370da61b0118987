#pragma once

#include <map>

#include "core/base/moments.hpp"
#include "core/formula/term_algebra.hpp"

namespace talweg {

struct Standardisation {
  double mean = 0;
  double deviation = 1;
};

/// All that turns a table's rows into stored columns, what was learnt from training rows included.
struct Recipe {
  TableTerms terms;  ///< As they were asked for.
  std::vector<std::string> missing;
  Expression target;
  std::vector<Expression> offsets;
  std::vector<Variable> variables;
  std::vector<Levels> levels;  ///< Parallel to the variables.
  /// By the source spelling of the argument of scale().
  std::map<std::string, Standardisation> scales;
  std::vector<Monomial> columns;
  std::vector<std::string> not_missing;
  /// Of the table's columns that were not plain. Unknown for a matrix, and in format 1.
  std::optional<std::map<std::string, Notation>> notations;

  std::string name(const Monomial& monomial) const;
};

/// Some rows of a table.
class RowSelection {
 public:
  RowSelection(const Table& table, const ColumnNames& names, std::span<const Index> rows)
      : table_(table), names_(names), rows_(rows) {}

  Index size() const { return std::ssize(rows_); }
  RowSelection part(Index first, Index count) const {
    return {table_, names_, rows_.subspan(first, count)};
  }
  const Column& column(const std::string& name) const { return table_.columns[names_.at(name)]; }
  template <class Visit>
  void for_each_value(const Column& column, Visit visit) const {
    column.values.visit_column(0, [&](auto value) {
      for (const Index row : rows_) visit(value(row));
    });
  }
  std::vector<double> values(const Column& column) const;
  void copy(const Column& column, double* to) const;

  /// The rows' values in place, if the rows are neighbours.
  std::optional<MatrixView> view(const Column& column) const;

  /// Throws InputError, naming the row and its values in the columns that the expression uses.
  [[noreturn]] void fail(Index row, const Expression& expression, std::string_view problem) const;

  /// Throws InputError for a value that is undefined or overflows.
  std::vector<double> evaluate(const Expression& expression,
                               const std::map<std::string, Standardisation>& scales) const;

  /// Each row's position in `levels`, or NaN where its value is not one of them.
  std::vector<double> level_codes(const Column& column, const Levels& levels) const;

  /// Throws InputError for a target outside the loss's range, or that is neither of the `labels`.
  std::vector<double> targets(const Expression& target, Loss loss, const Levels& labels) const;

  /// Empty if the recipe has none.
  std::vector<double> offsets(const Recipe& recipe) const;

 private:
  const Table& table_;
  const ColumnNames& names_;
  std::span<const Index> rows_;
};

std::set<std::string> names_in(const Expression& expression);

/// A column's level, or else its number.
std::string spelling_of(const Column& column, double value);

Levels numeric_levels(std::vector<double> numbers);

/// Rows to learn from, a stretch at a time, with their weights.
struct TrainingRows {
  std::function<void(
      const std::function<void(const RowSelection&, std::span<const double> weights)>&)>
      for_each;
  const Table& table;
  const ColumnNames& names;

  Moments moments(const Expression& expression,
                  const std::map<std::string, Standardisation>& scales) const;
  /// How many rows have each value of a column. Throws InputError past the limit on levels.
  std::map<double, Index> counts(const std::string& column) const;
  Levels levels(const std::string& column) const;
};

/// Learns the scales and levels of the variables that the formula's terms use.
Recipe learn_recipe(const Formula& formula, const TrainingRows& rows);

}  // namespace talweg
