#include "core/dataset/copied_rows.hpp"

#include <algorithm>

#include "talweg/backend/large_vector.hpp"

namespace talweg {
namespace {

template <class T>
MatrixView copy_matrix(const MatrixView& matrix, std::span<const Index> rows, int threads,
                       std::vector<T>& to) {
  const Index count = std::ssize(rows);
  if (std::ssize(to) < count * matrix.columns) to = large_vector<T>(count * matrix.columns);
  const T* values = static_cast<const T*>(matrix.data);
  if (matrix.column_stride == 1 && matrix.columns > 1) {
#pragma omp parallel for num_threads(threads) if (count * matrix.columns > 100'000)
    for (Index i = 0; i < count; ++i)
      std::copy_n(values + rows[i] * matrix.row_stride, matrix.columns, &to[i * matrix.columns]);
    return MatrixView::by_rows(to.data(), count, matrix.columns);
  }

#pragma omp parallel for num_threads(threads) if (count * matrix.columns > 100'000)
  for (Index j = 0; j < matrix.columns; ++j) {
    matrix.visit_column(j, [&](auto value) {
      for (Index i = 0; i < count; ++i) to[j * count + i] = static_cast<T>(value(rows[i]));
    });
  }
  return MatrixView::by_columns(to.data(), count, matrix.columns);
}

std::span<const double> copy_vector(std::span<const double> values, std::span<const Index> rows,
                                    std::vector<double>& to) {
  to.resize(values.empty() ? 0 : rows.size());
  for (std::size_t i = 0; i < to.size(); ++i) to[i] = values[rows[i]];
  return to;
}

}  // namespace

MatrixView CopiedRows::copy_slots(const MatrixView& from, std::span<const Index> rows) {
  const Index count = std::ssize(rows);
  columns_.resize(from.slots * count);
  places_.resize(from.slots * count);
  for (Index slot = 0; slot < from.slots; ++slot) {
    for (Index i = 0; i < count; ++i) {
      const Index at = slot * from.column_stride + rows[i];
      columns_[slot * count + i] = static_cast<const double*>(from.data)[at];
      places_[slot * count + i] = from.places[at];
    }
  }
  return {columns_.data(), Precision::float64, count,          from.columns, 1,
          count,           from.slots,         places_.data(), from.slot_of};
}

RowBlock CopiedRows::copy(const RowBlock& from, std::span<const Index> rows, int threads) {
  return {from.columns.sparse() ? copy_slots(from.columns, rows)
          : from.columns.precision == Precision::float32
              ? copy_matrix(from.columns, rows, threads, single_columns_)
              : copy_matrix(from.columns, rows, threads, columns_),
          copy_vector(from.target, rows, target_), copy_vector(from.weights, rows, weights_),
          copy_vector(from.offsets, rows, offsets_)};
}

}  // namespace talweg
