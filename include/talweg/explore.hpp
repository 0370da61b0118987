#pragma once

#include "talweg/design.hpp"

namespace talweg {

/// How well a straight line in one function of a column fits the target.
struct Shape {
  std::string name;  ///< plain, log, square, cube, exp, or for a category, levels.
  double r2 = 0;
};

struct ColumnSummary {
  std::string name;
  ColumnKind kind = ColumnKind::number;
  Index count = 0;
  Index missing = 0;
  Index levels = 0;    ///< Of text.
  Index outliers = 0;  ///< Over 3 deviations from the mean.
  std::optional<double> mean;
  std::optional<double> deviation;
  std::optional<double> least;
  std::optional<double> median;
  std::optional<double> greatest;
  /// The suggested one first. Another must clearly beat the plain column to be suggested.
  std::vector<Shape> shapes;
  std::string left_out;  ///< Why the formula lacks it, if it does.
};

struct Exploration {
  std::size_t target = 0;  ///< In `columns`, which are parallel to the table's.
  std::vector<ColumnSummary> columns;
  /// The target and up to 24 numeric columns that fit it best, and their correlations, by rows.
  std::vector<std::size_t> correlated;
  std::vector<double> correlations;
  std::string formula;
  Loss loss = Loss::squared;  ///< Logistic for a target of two labels.
  std::vector<std::string> notices;
};

/// Shapes and correlations come from up to 200,000 evenly spread rows.
Exploration explore(const Table& table, const std::string& target);

}  // namespace talweg
