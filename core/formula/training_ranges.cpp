#include "core/formula/training_ranges.hpp"

#include "core/base/threads.hpp"
#include "talweg/backend/reductions.hpp"

namespace talweg {
namespace {

Range range_of(const RowSelection& rows, const Column& column) {
  double min = HUGE_VAL;
  double max = -HUGE_VAL;
  const std::optional<MatrixView> view = rows.view(column);
  if (view && view->row_stride == 1 && view->precision == Precision::float64) {
    const auto* values = static_cast<const double*>(view->data);
#pragma omp simd reduction(min : min) reduction(max : max) simdlen(8)
    for (Index i = 0; i < view->rows; ++i) {
      min = values[i] < min ? values[i] : min;
      max = values[i] > max ? values[i] : max;
    }
    return {min, max};
  }
  Range range;
  rows.for_each_value(column, [&](double value) { range += {value, value}; });
  return range;
}

}  // namespace

std::vector<TrainingRange> training_ranges(const Recipe& recipe, const TrainingRows& rows) {
  std::set<std::string> names;
  for (const Variable& variable : recipe.variables) {
    if (!variable.is_column_category()) names.merge(names_in(variable.expression));
  }
  for (const Expression& offset : recipe.offsets) names.merge(names_in(offset));
  std::vector<const Column*> columns;
  for (const std::string& name : names) {
    const Column& column = rows.table.columns[rows.names.at(name)];
    if (column.kind != ColumnKind::text) columns.push_back(&column);
  }
  const Index count = std::ssize(columns);
  std::vector<Range> own(count);
  rows.for_each([&](const RowSelection& stretch, std::span<const double>) {
    for_each_index(count, stretch.size() * count > 100'000 ? rows.table.threads : 1,
                   [&](Index k) { own[k] += range_of(stretch, *columns[k]); });
  });
  const std::vector<Range> all = joined(rows.table.ranks.get(), own);
  for (Index k = 0; k < std::ssize(all); ++k) own[k % count] += all[k];
  std::vector<TrainingRange> ranges(count);
  for (Index k = 0; k < count; ++k) ranges[k] = {columns[k]->name, own[k].min, own[k].max};
  return ranges;
}

}  // namespace talweg
