#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "talweg/backend/rows.hpp"
#include "talweg/table.hpp"

namespace talweg {

inline constexpr Index kMaxTerms = 1'000'000;
inline constexpr int kMaxDegree = 100;

/// How stored columns are made from a table's columns.
struct Recipe;

/// What is fitted to what. Make one with `make_design`.
struct Design {
  RowBlock rows;
  /// The terms as written: products of the stored columns, with no shift or scale.
  Basis terms;
  std::vector<std::string> term_names;
  std::vector<std::string> column_names;
  Index rows_dropped = 0;
  std::vector<std::string> notices;
  std::shared_ptr<const Recipe> recipe;  ///< Null if the columns were given as a matrix.
  std::shared_ptr<const void> storage;   ///< Keeps `rows` alive if they are not the caller's.
};

struct MatrixTerms {
  int degree = 1;  ///< All products of the columns up to this total degree.
  bool intercept = true;
  std::span<const double> weights;
  std::vector<std::string> names;  ///< The default is c1, c2, …
};

/// Borrows the caller's memory, which is never copied whole and never changed.
Design make_design(const MatrixView& predictors, std::span<const double> target,
                   const MatrixTerms& terms = {});

/// Either `target`, with `degree`, or `formula`.
struct TableTerms {
  std::string target;
  int degree = 1;
  std::string formula;
  std::vector<std::string> ignore;
  std::string weights;
  /// Drops rows over this many deviations from the mean in a numeric predictor column.
  std::optional<double> drop_outliers;
};

/// Drops the rows that miss a used column.
Design make_design(const Table& table, const TableTerms& terms);

/// For ReadOptions::select: the columns, of those named, that the terms may use.
std::vector<ColumnUse> columns_used(const TableTerms& terms, const std::vector<std::string>& names);

}  // namespace talweg
