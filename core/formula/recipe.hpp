#pragma once

#include <map>

#include "core/base/moments.hpp"
#include "core/formula/arithmetic.hpp"
#include "core/formula/term_algebra.hpp"
#include "talweg/model.hpp"

namespace talweg {

struct Standardisation {
  double mean = 0;
  double deviation = 1;
};

struct Contrasts;

/// A category after a formula's `|`. Until it has effects, each of its levels is a stored column,
/// after all others. From then on, it adds to the offsets.
struct Absorbed {
  Index variable = 0;
  std::vector<double> effects;
};

/// What standard errors need to know of those categories. See absorption.hpp.
struct AbsorbedCounts {
  Index singletons = 0;
  std::vector<Index> levels;    ///< Of each category, that have some other row.
  std::vector<bool> nested;     ///< Whether each of its levels lies in one cluster, in either way.
  std::vector<Index> clusters;  ///< Of each way, that have some other row.

  /// As if the rows linked all levels. The constant is one of them.
  Index parameters(bool with_nested) const;
};

/// c1, c2, … from that number on.
std::vector<std::string> feature_names(Index first, Index count);

/// All that turns a table's rows into stored columns, what was learnt from training rows included.
struct Recipe {
  TableTerms terms;  ///< As they were asked for.
  std::vector<std::string> missing;
  Expression target;
  std::vector<Expression> offsets;
  std::vector<Variable> variables;
  std::vector<Levels> levels;  ///< Parallel to the variables. A spline's number its functions.
  /// By the source spelling of the argument of scale().
  std::map<std::string, Standardisation> scales;
  std::vector<Monomial> columns;
  std::vector<std::string> not_missing;
  /// Of the table's columns that were not plain. Unknown for a matrix, and in format 1.
  std::optional<std::map<std::string, Notation>> notations;
  std::vector<Baseline> baselines;
  /// For categories that are nested, or stand only in their product, the combinations of levels
  /// that had rows, if not all did. They are sorted, and numbered as by RowSelection::cell_codes.
  std::map<std::vector<Index>, std::vector<Index>> cells;
  std::vector<Index> baseline_levels;  ///< Parallel to the variables. Model files do not keep it.
  std::shared_ptr<const Contrasts> contrasts;  ///< Nor these. See recoding.hpp.
  /// Contrasts::parts, if the basis is of the contrasts. Otherwise it is empty.
  std::vector<std::vector<Index>> recoding;

  std::vector<Absorbed> absorbed;
  AbsorbedCounts absorbed_counts;  ///< Model files do not keep these.
  /// Unless it is 0, the stored columns are this many features of a libsvm file.
  Index features = 0;
  Index first_feature = 1;
  Index entries_per_row = 1;  ///< Of those, in training.

  std::string name(const Monomial& monomial) const;
  /// Of all but absorbed levels.
  std::vector<std::string> column_names() const;
  bool absorbs_as_offsets() const { return !absorbed.empty() && !absorbed[0].effects.empty(); }
};

/// Some rows of a table.
class RowSelection {
 public:
  RowSelection(const Table& table, const ColumnNames& names, std::span<const Index> rows)
      : table_(table), names_(names), rows_(rows) {}

  Index size() const { return std::ssize(rows_); }
  const Table& table() const { return table_; }
  std::span<const Index> indices() const { return rows_; }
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

  /// The same for one of the recipe's categories, which may be computed.
  std::vector<double> level_codes(const Recipe& recipe, Index variable) const;
  /// Each row's levels as the digits of one number, the lowest first, or NaN where one is unknown.
  std::vector<double> cell_codes(const Recipe& recipe, std::span<const Index> variables) const;
  /// For one of Recipe::cells. It is also NaN where the recipe lacks the combination.
  std::vector<double> seen_cell_codes(const Recipe& recipe,
                                      const std::vector<Index>& variables) const;
  /// A variable's data, or for cut(), its bins.
  std::vector<double> evaluate(const Variable& variable,
                               const std::map<std::string, Standardisation>& scales) const;

  /// Throws InputError for a target outside the loss's range, or that is neither of the `labels`.
  std::vector<double> targets(const Expression& target, Loss loss, const Levels& labels) const;

  /// Empty if the recipe has none.
  std::vector<double> offsets(const Recipe& recipe) const;

 private:
  std::vector<double> among_texts(const Expression& comparison) const;
  std::vector<double> evaluate_call(const Expression& call,
                                    const std::map<std::string, Standardisation>& scales) const;

  const Table& table_;
  const ColumnNames& names_;
  std::span<const Index> rows_;
};

/// Removes the rows whose codes are NaN.
void keep_known(std::vector<Index>& rows, std::span<const double> codes);

/// Removes the rows that lie outside a cut() whose breaks are known.
void keep_binned(const std::vector<Variable>& variables, const Table& table,
                 const ColumnNames& names, std::vector<Index>& rows);

/// A column's level, or else its number.
std::string spelling_of(const Column& column, double value);

Levels numeric_levels(std::vector<double> numbers);

/// Named as intervals for cut(), and as FALSE and TRUE for a condition.
Levels numeric_levels(const Variable& variable, std::vector<double> numbers);

/// Numbers for its functions, from 1.
Levels spline_levels(const Spline& spline);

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
  /// The different cell codes, sorted.
  std::vector<Index> cells(const Recipe& recipe, std::span<const Index> variables) const;
};

/// Learns the scales, knots, breaks and levels of the variables that the formula's terms use. If
/// the rows are only `part` of the data, they may lack a baseline that was asked for.
Recipe learn_recipe(const Formula& formula, const TableTerms& terms, const TrainingRows& rows,
                    bool part);

}  // namespace talweg
