#include "core/formula/table_design.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "talweg/error.hpp"

namespace talweg {
namespace {

std::string count_rows(Index count) {
  return fmt::format("{} {}", count, count == 1 ? "row" : "rows");
}

/// Forgets variables that were named only to be taken out again.
Formula without_unused_variables(Formula formula) {
  std::vector<Index> moved(formula.variables.size(), kNone);
  for (const Monomial& term : formula.terms) {
    for (const Power& power : term) moved[power.variable] = 0;
  }
  std::vector<Variable> used;
  for (std::size_t k = 0; k < moved.size(); ++k) {
    if (moved[k] == kNone) continue;
    moved[k] = std::ssize(used);
    used.push_back(std::move(formula.variables[k]));
  }
  formula.variables = std::move(used);
  for (Monomial& term : formula.terms) {
    for (Power& power : term) power.variable = moved[power.variable];
  }
  return formula;
}

/// Splits categories into indicators. As in R, a category loses its first level wherever the term
/// without it is in the model, and would make that level redundant.
std::vector<Monomial> split_levels(const Formula& formula, const Recipe& recipe) {
  std::set<Monomial> present(formula.terms.begin(), formula.terms.end());
  if (formula.intercept) present.emplace();
  std::vector<std::vector<Index>> first_levels;
  double count = formula.intercept ? 1 : 0;
  for (const Monomial& term : formula.terms) {
    std::vector<Index>& firsts = first_levels.emplace_back(term.size(), kNone);
    double products = 1;
    for (std::size_t k = 0; k < term.size(); ++k) {
      if (!formula.variables[term[k].variable].category) continue;
      Monomial rest = term;
      rest.erase(rest.begin() + static_cast<Index>(k));
      firsts[k] = present.contains(rest) ? 1 : 0;
      if (rest.empty()) present.emplace();  // All its levels add up to an intercept.
      products *=
          static_cast<double>(std::ssize(recipe.levels[term[k].variable].names) - firsts[k]);
    }
    count += products;
  }
  require_term_count(count);

  std::vector<Monomial> monomials;
  for (std::size_t t = 0; t < formula.terms.size(); ++t) {
    std::vector<Monomial> products{formula.terms[t]};
    for (std::size_t k = 0; k < formula.terms[t].size(); ++k) {
      if (first_levels[t][k] == kNone) continue;
      const Index levels = std::ssize(recipe.levels[formula.terms[t][k].variable].names);
      std::vector<Monomial> split;
      for (Index level = first_levels[t][k]; level < levels; ++level) {
        for (const Monomial& product : products) split.emplace_back(product)[k].level = level;
      }
      products = std::move(split);
    }
    monomials.insert(monomials.end(), products.begin(), products.end());
  }
  return monomials;
}

struct Storage {
  std::shared_ptr<const void> table;
  std::shared_ptr<const void> columns;
  std::vector<double> target;
  std::vector<double> weights;
};

}  // namespace

std::vector<Index> columns_in(const ColumnNames& names,
                              std::span<const Expression* const> expressions) {
  std::set<Index> columns;
  for (const Expression* expression : expressions) {
    for_each_node(*expression, [&](const Expression& node) {
      if (node.kind == Expression::Kind::name) columns.insert(names.at(node.text));
    });
  }
  return {columns.begin(), columns.end()};
}

std::vector<Index> complete_rows(const Table& table, std::span<const Index> columns,
                                 std::vector<Index>& missing) {
  std::vector<char> complete(table.rows, 1);
  missing.assign(columns.size(), 0);
  for (std::size_t k = 0; k < columns.size(); ++k) {
    const Column& column = table.columns[columns[k]];
    if (column.complete) continue;
    for (Index row = 0; row < table.rows; ++row) {
      if (!std::isnan(column.values(row, 0))) continue;
      complete[row] = 0;
      ++missing[k];
    }
  }
  std::vector<Index> rows;
  rows.reserve(table.rows);
  for (Index row = 0; row < table.rows; ++row) {
    if (complete[row] != 0) rows.push_back(row);
  }
  return rows;
}

TableDesigner::TableDesigner(const Table& table, const TableTerms& terms,
                             const std::string& also_needed)
    : table_(table),
      terms_(terms),
      names_(table),
      formula_(without_unused_variables(bind_formula(table, terms))),
      notices_(table.notices) {
  if (terms.drop_outliers && !(*terms.drop_outliers > 0)) {
    throw InputError(
        fmt::format("--drop-outliers is {}, but it must be above 0", *terms.drop_outliers));
  }
  check_columns();
  find_usable_rows(also_needed);
}

void TableDesigner::check_columns() {
  std::vector<const Expression*> used;
  for (const Variable& variable : formula_.variables) {
    used.push_back(&variable.expression);
    if (variable.expression.kind != Expression::Kind::name) continue;
    const Column& column = table_.columns[names_.at(variable.expression.text)];
    if (!column.fault.empty() && !variable.declared) throw InputError(column.fault);
  }
  if (formula_.left_out.empty()) return;
  for (const Index column : columns_in(names_, used)) formula_.left_out.erase(column);
  for (const Index j : formula_.left_out) {
    notices_.push_back(fmt::format("left out column {}, which {}", table_.columns[j].name, table_.columns[j].unfit));
  }
}

void TableDesigner::find_usable_rows(const std::string& also_needed) {
  const Expression weight_column = Expression::column(terms_.weights);
  const Expression other_column = Expression::column(also_needed);
  std::vector<const Expression*> used{&formula_.target};
  for (const Variable& variable : formula_.variables) used.push_back(&variable.expression);
  if (!terms_.weights.empty()) used.push_back(&weight_column);
  if (!also_needed.empty()) used.push_back(&other_column);
  const std::vector<Index> columns = columns_in(names_, used);
  std::vector<Index> missing;
  usable_rows_ = complete_rows(table_, columns, missing);

  std::vector<std::string> gaps;
  for (std::size_t k = 0; k < columns.size(); ++k) {
    if (missing[k] > 0)
      gaps.push_back(fmt::format("{} in {}", missing[k], table_.columns[columns[k]].name));
  }
  if (table_.rows == 0) throw InputError("the table has no rows of data");
  if (usable_rows_.empty()) {
    throw InputError(
        fmt::format("every row misses a value ({}); leave such columns out with --ignore",
                    fmt::join(gaps, ", ")));
  }
  if (!gaps.empty()) {
    notices_.push_back(fmt::format("dropped {} with missing values ({})",
                                   count_rows(table_.rows - std::ssize(usable_rows_)),
                                   fmt::join(gaps, ", ")));
  }
  if (terms_.weights.empty()) return;

  const RowSelection selection(table_, names_, usable_rows_);
  if (const std::string& fault = selection.column(terms_.weights).fault; !fault.empty()) throw InputError(fault);
  if (selection.column(terms_.weights).kind != ColumnKind::number) {
    throw InputError(fmt::format("the weights in column {} must be numbers", terms_.weights));
  }
  const std::vector<double> row_weights = weights(usable_rows_);
  std::vector<Index> weighted;
  for (Index i = 0; i < selection.size(); ++i) {
    if (row_weights[i] < 0)
      selection.fail(i, weight_column, "a weight cannot be negative, as it is");
    if (row_weights[i] > 0) weighted.push_back(usable_rows_[i]);
  }
  if (weighted.empty()) throw InputError("every row has weight zero");
  if (weighted.size() < usable_rows_.size()) {
    notices_.push_back(
        fmt::format("dropped {} of weight 0", count_rows(selection.size() - std::ssize(weighted))));
  }
  usable_rows_ = std::move(weighted);
}

std::vector<double> TableDesigner::weights(std::span<const Index> rows) const {
  if (terms_.weights.empty()) return {};
  return RowSelection(table_, names_, rows).evaluate(Expression::column(terms_.weights), {});
}

void TableDesigner::drop_outliers(std::vector<Index>& rows) const {
  std::vector<const Expression*> numeric;
  for (const Variable& variable : formula_.variables) {
    if (!variable.category) numeric.push_back(&variable.expression);
  }
  const RowSelection selection(table_, names_, rows);
  const std::vector<double> row_weights = weights(rows);
  std::vector<bool> outlying(rows.size());
  for (const Index column : columns_in(names_, numeric)) {
    const std::vector<double> values = selection.values(table_.columns[column]);
    const auto [mean, deviation] = mean_and_deviation(values, row_weights);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (std::abs(values[i] - mean) > *terms_.drop_outliers * deviation) outlying[i] = true;
    }
  }
  std::size_t next = 0;
  std::erase_if(rows, [&](Index) { return outlying[next++]; });
  if (rows.empty())
    throw InputError(fmt::format("--drop-outliers {} drops every row", *terms_.drop_outliers));
}

Design TableDesigner::design(std::vector<Index> rows) const {
  Design design;
  design.notices = notices_;
  if (terms_.drop_outliers) {
    const Index before = std::ssize(rows);
    drop_outliers(rows);
    if (std::ssize(rows) < before) {
      design.notices.push_back(
          fmt::format("dropped {} with a value over {} deviations from its column's mean",
                      count_rows(before - std::ssize(rows)), *terms_.drop_outliers));
    }
  }
  const RowSelection selection(table_, names_, rows);
  const auto storage = std::make_shared<Storage>();
  storage->table = table_.storage;
  storage->weights = weights(rows);
  storage->target = selection.evaluate(formula_.target, {});
  const auto recipe = std::make_shared<Recipe>(learn_recipe(formula_, selection, storage->weights));
  for (std::size_t k = 0; k < recipe->levels.size(); ++k) {
    if (recipe->levels[k].names.size() != 1) continue;
    design.notices.push_back(fmt::format("column {} has only one level, '{}'",
                                         recipe->variables[k].expression.text,
                                         recipe->levels[k].names[0]));
  }

  TermTree tree = arrange_terms(split_levels(formula_, *recipe), formula_.intercept);
  if (tree.terms.size() == 0) throw InputError("the model has no terms, not even an intercept");
  recipe->columns = std::move(tree.columns);
  const StoredColumns columns = stored_columns(*recipe, selection);
  storage->columns = columns.storage;
  design.rows = {columns.view, storage->target, storage->weights};
  design.terms = std::move(tree.terms);
  for (const Monomial& monomial : tree.monomials)
    design.term_names.push_back(recipe->name(monomial));
  for (const Monomial& monomial : recipe->columns)
    design.column_names.push_back(recipe->name(monomial));
  design.rows_dropped = table_.rows - selection.size();
  design.recipe = recipe;
  design.storage = storage;
  return design;
}

Design make_design(const Table& table, const TableTerms& terms) {
  const TableDesigner designer(table, terms);
  return designer.design(designer.usable_rows());
}

}  // namespace talweg
