#include "core/study/study_rows.hpp"

#include <algorithm>
#include <cmath>

#include "talweg/backend/hashing.hpp"
#include "talweg/error.hpp"

namespace talweg {

StudyRows::StudyRows(const Table& table, std::size_t target, std::span<const std::size_t> columns)
    : table_(table) {
  constexpr Index kMostRows = 5000;
  const Index count = std::min(table.rows, kMostRows);
  for (Index k = 0; k < count; ++k) {
    // One row from each stretch, at a place that does not fall in step with periodic data.
    const Index first = k * table.rows / count;
    const Index row = first + static_cast<Index>(mixed(k) % ((k + 1) * table.rows / count - first));
    const auto lacks = [&](std::size_t j) { return std::isnan(table.columns[j].values(row, 0)); };
    if (!lacks(target) && std::ranges::none_of(columns, lacks)) rows_.push_back(row);
  }
}

Vector StudyRows::values(std::size_t column) const {
  Vector values(rows_.size());
  std::ranges::transform(rows_, values.begin(),
                         [&](Index row) { return table_.columns[column].values(row, 0); });
  return values;
}

std::vector<std::size_t> closest_columns(const Exploration& exploration, std::size_t most) {
  std::vector<std::size_t> chosen;
  for (std::size_t j = 0; j < exploration.columns.size(); ++j) {
    const ColumnSummary& column = exploration.columns[j];
    if (column.left_out.empty() && !column.shapes.empty()) chosen.push_back(j);
  }
  std::ranges::stable_sort(chosen, std::greater(), [&](std::size_t j) {
    return std::ranges::max(exploration.columns[j].shapes, {}, &Shape::r2).r2;
  });
  chosen.resize(std::min(chosen.size(), most));
  return chosen;
}

TrialFit trial_fit(std::span<const Vector> columns, const Vector& target, const FitOptions& options,
                   const Vector& offsets) {
  Vector matrix;
  for (const Vector& column : columns) matrix.append_range(column);
  const MatrixView view =
      MatrixView::by_columns(matrix.data(), std::ssize(target), std::ssize(columns));
  FitOptions on_cpu = options;
  on_cpu.backend = BackendChoice::cpu;
  on_cpu.threads = 1;
  try {
    TrialFit trial{fit(make_design(view, target, {.offsets = offsets}), on_cpu)};
    if (usable(trial.fit.status)) trial.means = predict(trial.fit.model, view, 1, offsets);
    return trial;
  } catch (const InputError&) {
    return {};  // Such as for values near float64's limits. There is then no advice to give.
  }
}

Vector distinct_values(Vector values) {
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values;
}

}  // namespace talweg
