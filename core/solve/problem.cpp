#include "core/solve/problem.hpp"

#include <fmt/format.h>

#include <cmath>

#include "core/visit_entries.hpp"

namespace talweg {

Problem::Problem(const Design& fitted, const FitOptions& chosen, Executor& runner)
    : design(fitted),
      options(chosen),
      executor(runner),
      used_rows(fitted.rows.columns.rows),
      total_weight(static_cast<double>(used_rows)) {
  const std::span<const double> weights = design.rows.weights;
  if (weights.empty()) return;
  DoubleDouble total{};
  used_rows = 0;
  for (Index row = 0; row < std::ssize(weights); ++row) {
    if (!(weights[row] >= 0) || std::isinf(weights[row])) {
      throw InputError(fmt::format("the weight of row {} is {}, but it must be finite, 0 or more",
                                   row + 1, weights[row]));
    }
    const DoubleDouble sum = two_sum(total.hi, weights[row]);
    total = {sum.hi, total.lo + sum.lo};
    used_rows += weights[row] > 0 ? 1 : 0;
  }
  total_weight = total.hi + total.lo;
  if (used_rows == 0) throw InputError("every row has weight zero");
  if (!(total_weight >= 1e-100 && total_weight <= 1e100)) {
    throw InputError(fmt::format(
        "the weights add up to {:.3g}; scale them to a sum between 1e-100 and 1e100", total.hi));
  }
}

double Problem::rank_tolerance() const {
  const double input_epsilon = rows().columns.precision == Precision::float32
                                   ? std::numeric_limits<float>::epsilon()
                                   : kEpsilon;
  return 16 * std::sqrt(static_cast<double>(size())) * input_epsilon;
}

void Problem::require_finite() const {
  visit_entries(rows().columns, [&](Index row, Index column, double value) {
    if (!std::isfinite(value)) {
      throw InputError(fmt::format("row {} of column {} is {}, but every value must be finite",
                                   row + 1, design.column_names[column], value));
    }
  });
  for (Index row = 0; row < std::ssize(rows().target); ++row) {
    if (!std::isfinite(rows().target[row])) {
      throw InputError(fmt::format("row {} of the target is {}, but every value must be finite",
                                   row + 1, rows().target[row]));
    }
  }
}

}  // namespace talweg
