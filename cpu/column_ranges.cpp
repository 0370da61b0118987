#include "cpu/column_ranges.hpp"

#include "cpu/parallel.hpp"

namespace talweg::cpu {
namespace {

template <class T>
Range range_of(const T* values, Index stride, const RowBlock& rows) {
  const Index count = rows.columns.rows;
  double min = HUGE_VAL;
  double max = -HUGE_VAL;
  if (stride == 1 && rows.weights.empty()) {
#pragma omp simd simdlen(8) reduction(min : min) reduction(max : max)
    for (Index i = 0; i < count; ++i) {
      min = values[i] < min ? values[i] : min;
      max = values[i] > max ? values[i] : max;
    }
    return {min, max};
  }
  Range range;
  for (Index i = 0; i < count; ++i) {
    if (rows.weight(i) > 0) range += {values[i * stride], values[i * stride]};
  }
  return range;
}

/// Of every column. One that some row does not store is 0 there.
std::vector<Range> sparse_ranges(const RowBlock& rows) {
  const MatrixView& matrix = rows.columns;
  std::vector<Range> ranges(matrix.columns);
  std::vector<Index> stored(matrix.columns);
  Index used_rows = 0;
  for (Index i = 0; i < matrix.rows; ++i) {
    if (!(rows.weight(i) > 0)) continue;
    ++used_rows;
    matrix.visit_row(i, [&](Index column, double value) {
      ranges[column] += {value, value};
      ++stored[column];
    });
  }
  for (Index j = 0; j < matrix.columns; ++j) {
    if (stored[j] < used_rows) ranges[j] += {0, 0};
  }
  return ranges;
}

}  // namespace

std::vector<Range> column_ranges(const Machine& machine, const RowBlock& rows,
                                 std::span<const Index> columns, Index stretches) {
  const Index count = rows.columns.rows;
  const Index width = std::ssize(columns);
  // Stored by rows, a few rows at a time stay in cache while each column is read.
  const Index tile =
      width > 1 && rows.columns.row_stride != 1 && !rows.columns.sparse() ? 256 : count;
  std::vector<Range> ranges(width * stretches);
  const int threads =
      useful_threads(machine.threads, stretches, 2 * static_cast<double>(count * width));
  for_each_task(stretches, threads, [&](Index stretch, int) {
    const Index end = count * (stretch + 1) / stretches;
    for (Index first = count * stretch / stretches; first < end; first += tile) {
      const RowBlock part = rows.slice(first, std::min(tile, end - first));
      const MatrixView& matrix = part.columns;
      const std::vector<Range> sparse =
          matrix.sparse() ? sparse_ranges(part) : std::vector<Range>();
      for (Index k = 0; k < width; ++k) {
        ranges[k * stretches + stretch] +=
            columns[k] == kTargetColumn ? range_of(part.target.data(), 1, part)
            : matrix.sparse()
                ? sparse[columns[k]]
                : matrix.visit([&](const auto* values) {
                    return range_of(values + matrix.offset_of(columns[k]), matrix.row_stride, part);
                  });
      }
    }
  });
  return ranges;
}

}  // namespace talweg::cpu
