#pragma once

#include "core/base/vector.hpp"
#include "talweg/explore.hpp"
#include "talweg/fit.hpp"

namespace talweg {

/// The rows on which `explore` tries models: a few thousand, spread through the table, with a value
/// in the target and in each of some columns.
class StudyRows {
 public:
  StudyRows(const Table& table, std::size_t target, std::span<const std::size_t> columns);

  Index size() const { return std::ssize(rows_); }
  Vector values(std::size_t column) const;

 private:
  const Table& table_;
  std::vector<Index> rows_;
};

/// Of those that the formula still has, the columns that fit the target best alone, best first.
std::vector<std::size_t> closest_columns(const Exploration& exploration, std::size_t most);

struct TrialFit {
  Fit fit;
  Vector means;  ///< Its predictions. Empty if it has no usable answer.
};

/// With an intercept.
TrialFit trial_fit(std::span<const Vector> columns, const Vector& target, const FitOptions& options,
                   const Vector& offsets = {});

/// Sorted.
Vector distinct_values(Vector values);

}  // namespace talweg
