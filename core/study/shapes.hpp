#pragma once

#include <array>
#include <cmath>
#include <string_view>

#include "core/study/study_rows.hpp"

namespace talweg {

/// A way to write a numeric column as terms.
struct Transform {
  std::string_view name;
  std::string_view before;
  std::string_view after;
  double (*apply)(double);  ///< Null if it makes several terms.
};

// Beyond e^100, one row would decide the whole fit.
inline constexpr std::array<Transform, 7> kTransforms{
    {{"plain", "", "", [](double x) { return x; }},
     {"log", "log(", ")", [](double x) { return std::log(x); }},
     {"square", "I(", "^2)", [](double x) { return x * x; }},
     {"cube", "I(", "^3)", [](double x) { return x * x * x; }},
     {"exp", "exp(", ")", [](double x) { return std::abs(x) < 100 ? std::exp(x) : HUGE_VAL; }},
     {"spline", "ns(", ", df = 4)", nullptr},
     {"factor", "factor(", ")", nullptr}}};

/// It makes one term, which is finite throughout the column.
inline bool applies(const Transform& transform, const ColumnSummary& column) {
  return transform.apply != nullptr && std::isfinite(transform.apply(column.least.value_or(0))) &&
         std::isfinite(transform.apply(column.greatest.value_or(0)));
}

/// A sum of one function of each column. Each is linear, unless another shape clearly does better
/// beside the other columns.
struct AdditiveModel {
  std::vector<const Transform*> transforms;  ///< Parallel to the columns that were given.
  std::vector<double> r2;                    ///< Of each column's terms alone, if they are several.
  Vector means;                              ///< Empty if there were too few rows to fit it.
  Index terms = 0;
  /// It needed no penalty, and has a term for every level.
  bool has_optimum = false;
};

AdditiveModel choose_shapes(const Exploration& exploration, const StudyRows& rows,
                            std::span<const std::size_t> columns, const Vector& target, Loss loss,
                            const Vector& offsets);

}  // namespace talweg
