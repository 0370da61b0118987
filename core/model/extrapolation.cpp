#include "core/model/extrapolation.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/formula/recipe.hpp"

namespace talweg {

std::vector<TrainingRange> extrapolated_ranges(const Model& model, const Recipe& recipe) {
  std::set<std::string> names;
  for (const Variable& variable : recipe.variables) {
    if (!variable.category) names.merge(names_in(variable.expression));
  }
  std::vector<TrainingRange> ranges = model.ranges;
  std::erase_if(ranges, [&](const TrainingRange& range) { return !names.contains(range.column); });
  return ranges;
}

void Extrapolation::add(const Table& table, const ColumnNames& names, std::span<const Index> rows) {
  std::vector<char> outside(rows.size());
  for (std::size_t k = 0; k < ranges_.size(); ++k) {
    const std::optional<Index> place = names.find(ranges_[k].column);
    if (!place || table.columns[*place].kind == ColumnKind::unread) continue;
    const Column& column = table.columns[*place];
    dates_[k] = column.kind == ColumnKind::date;
    char* flag = outside.data();
    Index count = 0;
    RowSelection(table, names, rows)
        .for_each_value(column, [&, min = ranges_[k].min, max = ranges_[k].max](double value) {
          if (value < min || value > max) {
            ++count;
            *flag = 1;
          }
          ++flag;
        });
    by_column_[k] += count;
  }
  rows_ += std::ranges::count(outside, 1);
}

Extrapolation& Extrapolation::operator+=(const Extrapolation& other) {
  rows_ += other.rows_;
  for (std::size_t k = 0; k < ranges_.size(); ++k) {
    by_column_[k] += other.by_column_[k];
    dates_[k] = dates_[k] || other.dates_[k];
  }
  return *this;
}

std::string Extrapolation::notice() const {
  constexpr std::size_t kShown = 3;
  if (rows_ == 0) return "";
  std::vector<std::size_t> order;
  for (std::size_t k = 0; k < ranges_.size(); ++k) {
    if (by_column_[k] > 0) order.push_back(k);
  }
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t k) { return by_column_[k]; });
  std::vector<std::string> parts;
  for (const std::size_t k : std::span(order).first(std::min(order.size(), kShown))) {
    const TrainingRange& range = ranges_[k];
    parts.push_back(fmt::format(
        "{} in {}{}", by_column_[k], range.column,
        dates_[k] ? "" : fmt::format(", which ran from {:.10g} to {:.10g}", range.min, range.max)));
  }
  if (order.size() > kShown) parts.push_back(fmt::format("and {} more", order.size() - kShown));
  return fmt::format("{} outside the training range, where the model extrapolates ({})",
                     rows_ == 1 ? "1 row lies" : fmt::format("{} rows lie", rows_),
                     fmt::join(parts, "; "));
}

}  // namespace talweg
