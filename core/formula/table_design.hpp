#pragma once

#include "core/formula/recipe.hpp"

namespace talweg {

/// The table's columns that the expressions use, in order.
std::vector<Index> columns_in(const ColumnNames& names,
                              std::span<const Expression* const> expressions);

/// Rows with a value in each of the columns. `missing` receives each column's count of gaps.
std::vector<Index> complete_rows(const Table& table, std::span<const Index> columns,
                                 std::vector<Index>& missing);

/// Makes designs from the rows of one table.
class TableDesigner {
 public:
  /// Rows must also have a value in `also_needed`, if that is not empty.
  TableDesigner(const Table& table, const TableTerms& terms, const std::string& also_needed = "");

  const ColumnNames& names() const { return names_; }

  /// Those with a value in every used column, and a weight above zero.
  const std::vector<Index>& usable_rows() const { return usable_rows_; }

  /// Learns outlier limits, scales and levels from these rows alone.
  Design design(std::vector<Index> rows) const;

  /// The rows' weights. Empty if the table has none.
  std::vector<double> weights(std::span<const Index> rows) const;

 private:
  void check_columns();
  void find_usable_rows(const std::string& also_needed);
  void drop_outliers(std::vector<Index>& rows) const;

  const Table& table_;
  TableTerms terms_;
  ColumnNames names_;
  Formula formula_;
  std::vector<Index> usable_rows_;
  std::vector<std::string> notices_;
};

}  // namespace talweg
