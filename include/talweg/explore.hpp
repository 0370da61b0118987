#pragma once

#include "talweg/design.hpp"
#include "talweg/options.hpp"

namespace talweg {

/// How well one shape of a column fits the target, with no other column.
struct Shape {
  /// plain, log, square, cube, exp; spline or factor, if it is suggested; or for text, levels.
  std::string name;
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
  /// The suggested one first. Beside the other columns, it must clearly beat a line.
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
  Loss loss = Loss::squared;
  std::vector<std::string> notices;
  /// With `loss`, the options to fit the formula with.
  double lambda = 0;
  Errors errors = Errors::classical;
  std::vector<std::string> advice;    ///< Each choice that is not the default, with its reason.
  std::vector<std::string> warnings;  ///< Of columns that give the target away.
};

/// Shapes and correlations come from up to 200,000 evenly spread rows, and advice from 5,000.
Exploration explore(const Table& table, const std::string& target);

}  // namespace talweg
