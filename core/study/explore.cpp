#include "talweg/explore.hpp"

#include <fmt/format.h>

#include <Eigen/Core>

#include "core/base/threads.hpp"
#include "core/base/vector.hpp"
#include "core/formula/table_design.hpp"
#include "core/study/advice.hpp"
#include "core/study/giveaways.hpp"
#include "core/study/shapes.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

int threads_for(const Table& table) { return table.rows > 10'000 ? table.threads : 1; }

Vector sample_of(const Column& column) {
  const Index rows = column.values.rows;
  Vector values(std::min<Index>(rows, 200'000));
  const double spacing = static_cast<double>(rows) / static_cast<double>(values.size());
  for (Index k = 0; k < std::ssize(values); ++k)
    values[k] = column.values(static_cast<Index>(static_cast<double>(k) * spacing), 0);
  return values;
}

/// About their middle and within ±1, so that sums of their products keep their digits.
void normalise(Vector& values) {
  const Index size = std::ssize(values);
  double* const data = values.data();
  double largest = 0;
#pragma omp simd simdlen(8) reduction(max : largest)
  for (Index i = 0; i < size; ++i)
    largest = std::abs(data[i]) > largest ? std::abs(data[i]) : largest;
  const double scale = std::isnormal(largest) ? std::ldexp(0.25, -std::ilogb(largest)) : 1;
  auto array = Eigen::ArrayXd::Map(data, size);
  array *= scale;
  double mean = array.sum() / static_cast<double>(size);
  if (std::isnan(mean))
    mean = array.isNaN().select(0, array).sum() / static_cast<double>(size - array.isNaN().count());
  array -= mean;
}

Vector normalised_sample(const Column& column) {
  Vector values = sample_of(column);
  normalise(values);
  return values;
}

/// Of normalised values, over the rows that have both. It is 0 if either is constant there.
double correlation(const Vector& a, const Vector& b) {
  constexpr Index kPart = 1024;  // Each stays in the first cache for its five sums.
  std::array<double, 2> sums{};
  std::array<double, 2> squares{};
  double products = 0;
  for (Index first = 0; first < std::ssize(a) && !std::isnan(products); first += kPart) {
    const auto x = Eigen::ArrayXd::Map(&a[first], std::min(kPart, std::ssize(a) - first));
    const auto y = Eigen::ArrayXd::Map(&b[first], x.size());
    sums = {sums[0] + x.sum(), sums[1] + y.sum()};
    squares = {squares[0] + x.square().sum(), squares[1] + y.square().sum()};
    products += (x * y).sum();
  }
  if (std::isnan(products)) {
    std::array<Vector, 2> both;
    for (std::size_t i = 0; i < a.size(); ++i) {
      if (std::isunordered(a[i], b[i])) continue;
      both[0].push_back(a[i]);
      both[1].push_back(b[i]);
    }
    return both[0].size() < a.size() ? correlation(both[0], both[1]) : 0;
  }
  const auto count = static_cast<double>(a.size());
  const double first = squares[0] - sums[0] * sums[0] / count;
  const double second = squares[1] - sums[1] * sums[1] / count;
  if (!(first > 1e-10 * squares[0] && second > 1e-10 * squares[1])) return 0;
  return std::clamp((products - sums[0] * sums[1] / count) / std::sqrt(first) / std::sqrt(second),
                    -1.0, 1.0);
}

/// A sample brackets the middle, and only the values between need be ordered.
double median_of(std::span<const double> all) {
  constexpr Index kSample = 4096;
  const Index count = std::ssize(all);
  Vector values;
  Index below = 0;
  if (count > 16 * kSample) {
    Vector sample(kSample);
    for (Index k = 0; k < kSample; ++k) sample[k] = all[k * count / kSample];
    std::ranges::sort(sample);
    const double centre = sample[kSample / 2];
    const double reach = std::max(centre - sample[kSample / 2 - kSample / 40],
                                  sample[kSample / 2 + kSample / 40] - centre);
    below = std::ranges::count_if(all, [=](double value) { return value - centre < -reach; });
    std::ranges::copy_if(all, std::back_inserter(values),
                         [=](double value) { return std::abs(value - centre) <= reach; });
  }
  if (below >= count / 2 || below + std::ssize(values) <= count / 2) {
    values.assign(all.begin(), all.end());
    below = 0;
  }
  const auto middle = values.begin() + (count / 2 - below);
  std::ranges::nth_element(values, middle);
  return count % 2 == 1 ? *middle : *middle / 2 + *std::max_element(values.begin(), middle) / 2;
}

ColumnSummary summarise(const Column& column, Index rows) {
  ColumnSummary summary{column.name, column.kind};
  summary.left_out = column.kind == ColumnKind::unread ? "was not read"
                     : !column.unfit.empty()           ? column.unfit
                     : column.fault.empty()            ? ""
                                                       : "is not all numbers";
  if (column.kind == ColumnKind::unread) return summary;
  const bool in_place = column.complete && column.values.row_stride == 1 &&
                        column.values.precision == Precision::float64;
  Vector present;
  for (Index row = 0; row < rows && !in_place; ++row) {
    if (const double value = column.values(row, 0); !std::isnan(value)) present.push_back(value);
  }
  const std::span<const double> values =
      in_place ? std::span(static_cast<const double*>(column.values.data), rows) : present;
  summary.count = std::ssize(values);
  summary.missing = rows - summary.count;
  summary.levels = std::ssize(column.levels);
  if (values.empty() && summary.left_out.empty()) summary.left_out = "is empty";
  if (values.empty()) return summary;
  const double least = Eigen::ArrayXd::Map(values.data(), summary.count).minCoeff();
  const double greatest = Eigen::ArrayXd::Map(values.data(), summary.count).maxCoeff();
  if (least == greatest && summary.left_out.empty()) summary.left_out = "is constant";
  if (column.kind == ColumnKind::text) return summary;
  const Moments moments = Moments::of(values);
  const double mean = summary.mean.emplace(moments.average());
  const double deviation = summary.deviation.emplace(moments.deviation());
  summary.outliers = std::ranges::count_if(
      values, [&](double value) { return std::abs(value - mean) > 3 * deviation; });
  summary.least = least;
  summary.greatest = greatest;
  summary.median = median_of(values);
  return summary;
}

std::vector<Shape> shapes_of(const Column& column, const ColumnSummary& summary,
                             const Vector& target) {
  const Vector values = sample_of(column);
  Vector changed(values.size());
  const auto explained = [&] {
    normalise(changed);
    return std::pow(correlation(changed, target), 2);
  };
  if (column.kind == ColumnKind::text) {
    std::vector<Moments> by_level(column.levels.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (!std::isnan(values[i] + target[i]))
        by_level[static_cast<std::size_t>(values[i])] += {1, target[i], 0};
    }
    std::ranges::transform(values, changed.begin(), [&](double level) {
      return std::isnan(level) ? level : by_level[static_cast<std::size_t>(level)].average();
    });
    return {{"levels", explained()}};
  }
  std::vector<Shape> shapes;
  for (const Transform& transform : kTransforms) {
    if (!applies(transform, summary)) continue;
    std::ranges::transform(values, changed.begin(), [&](double value) {
      return std::isnan(value) ? value : transform.apply(value);
    });
    shapes.push_back({std::string(transform.name), explained()});
  }
  return shapes;
}

/// Leaves out the columns with most gaps, until half the rows that have a target are whole.
void keep_enough_rows(const Table& table, Exploration& result) {
  std::vector<Index> used;
  for (std::size_t j = 0; j < result.columns.size(); ++j) {
    if (j != result.target && result.columns[j].left_out.empty())
      used.push_back(static_cast<Index>(j));
  }
  std::ranges::stable_sort(used, {}, [&](Index j) { return result.columns[j].missing; });
  used.insert(used.begin(), static_cast<Index>(result.target));
  for (; 2 * std::ssize(complete_rows(table, used, 0, table.rows)) <
         result.columns[result.target].count;
       used.pop_back()) {
    result.columns[used.back()].left_out = "misses too many values";
  }
}

void correlate(const Table& table, Exploration& result) {
  constexpr std::size_t kMost = 24;
  std::vector<std::size_t>& chosen = result.correlated;
  for (std::size_t j = 0; j < result.columns.size(); ++j) {
    if (result.columns[j].kind == ColumnKind::number && !result.columns[j].shapes.empty())
      chosen.push_back(j);
  }
  std::ranges::stable_sort(chosen, std::greater(),
                           [&](std::size_t j) { return result.columns[j].shapes.front().r2; });
  chosen.resize(std::min(chosen.size(), kMost));
  chosen.insert(chosen.begin(), result.target);
  std::vector<Vector> samples(chosen.size());
  for_each_index(std::ssize(chosen), threads_for(table),
                 [&](Index k) { samples[k] = normalised_sample(table.columns[chosen[k]]); });
  const std::size_t size = chosen.size();
  result.correlations.assign(size * size, 1);
  for_each_index(std::ssize(chosen), threads_for(table), [&](std::size_t i) {
    for (std::size_t j = 0; j < i; ++j)
      result.correlations[i * size + j] = result.correlations[j * size + i] =
          correlation(samples[i], samples[j]);
  });
}

}  // namespace

Exploration explore(const Table& table, const std::string& target) {
  if (table.features.compressed())
    throw InputError(
        "explore describes a table's columns, and a libsvm file has none; fit it with a penalty");
  Exploration result{.target = static_cast<std::size_t>(ColumnNames(table).at(target)),
                     .notices = table.notices};
  const Column& goal = table.columns[result.target];
  if (!goal.fault.empty()) throw InputError(goal.fault);
  if (goal.kind == ColumnKind::text && goal.levels.size() != 2) {
    throw InputError(fmt::format(
        "the target must hold numbers or two labels, but column {} has {} different texts",
        goal.name, goal.levels.size()));
  }
  const Vector targets = normalised_sample(goal);
  result.columns.resize(table.columns.size());
  for_each_index(std::ssize(table.columns), threads_for(table), [&](std::size_t j) {
    ColumnSummary& summary = result.columns[j] = summarise(table.columns[j], table.rows);
    if (j != result.target && summary.left_out.empty())
      summary.shapes = shapes_of(table.columns[j], summary, targets);
  });
  ColumnSummary& own = result.columns[result.target];
  if (own.count == 0) throw InputError(fmt::format("column {} has no values", goal.name));
  own.left_out.clear();
  result.loss = loss_for(goal, own);
  for (const Column& column : table.columns) {
    if (!column.fault.empty() && column.unfit.empty()) result.notices.push_back(column.fault);
  }
  find_telling_columns(table, result);
  keep_enough_rows(table, result);
  if (result.loss != Loss::logistic) find_identities(table, result);
  advise(table, result);
  correlate(table, result);
  return result;
}

}  // namespace talweg
