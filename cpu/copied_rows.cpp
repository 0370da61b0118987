#include "cpu/copied_rows.hpp"

#include "cpu/buffer.hpp"
#include "cpu/parallel.hpp"

namespace talweg::cpu {
namespace {

struct Storage {
  Buffer<std::byte> values;
  Buffer<std::byte> targets;
  Buffer<std::int32_t> places;
  std::vector<std::int32_t> slot_of;
  std::vector<Index> row_starts;
  std::vector<double> target;
  std::vector<double> weights;
  std::vector<double> offsets;
  std::array<std::vector<int>, kMaxClusterings> clusters;
};

/// Copies `columns` stored columns, by rows if that is how they lie. Returns true if so.
template <class T>
bool copy_entries(const T* from, const MatrixView& matrix, Index columns,
                  std::span<const Index> rows, int threads, T* to) {
  constexpr Index kStretch = 512;
  const Index count = std::ssize(rows);
  const Index stretches = divide_up(count, kStretch);
  const bool by_rows = matrix.column_stride == 1 && columns > 1 && !matrix.sparse();
  threads = useful_threads(threads, stretches, 4 * static_cast<double>(count * columns));
  for_each_task(stretches, threads, [&](Index stretch, int) {
    const Index first = stretch * kStretch;
    const Index end = std::min(count, first + kStretch);
    for (Index i = first; by_rows && i < end; ++i)
      std::copy_n(from + rows[i] * matrix.row_stride, columns, to + i * columns);
    for (Index j = 0; !by_rows && j < columns; ++j) {
      const Index start = matrix.sparse() ? j * matrix.column_stride : matrix.offset_of(j);
      for (Index i = first; i < end; ++i)
        to[j * count + i] = from[start + rows[i] * matrix.row_stride];
    }
  });
  return by_rows;
}

MatrixView copy_matrix(const MatrixView& matrix, Index stored, std::span<const Index> rows,
                       int threads, Buffer<std::byte>& storage) {
  const Index count = std::ssize(rows);
  storage = Buffer<std::byte>(count * stored * matrix.element_bytes());
  return matrix.visit([&]<class T>(const T* values) {
    T* to = reinterpret_cast<T*>(storage.data());
    return copy_entries(values, matrix, stored, rows, threads, to)
               ? MatrixView::by_rows(to, count, matrix.columns)
               : MatrixView::by_columns(to, count, matrix.columns);
  });
}

MatrixView copy_compressed(const MatrixView& matrix, std::span<const Index> rows,
                           Storage& storage) {
  std::vector<Index>& starts = storage.row_starts = {0};
  starts.reserve(rows.size() + 1);
  for (const Index row : rows)
    starts.push_back(starts.back() + matrix.row_starts[row + 1] - matrix.row_starts[row]);
  storage.values = Buffer<std::byte>(starts.back() * matrix.element_bytes());
  storage.places = Buffer<std::int32_t>(starts.back());
  return matrix.visit([&]<class T>(const T* values) {
    T* to = reinterpret_cast<T*>(storage.values.data());
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const Index from = matrix.row_starts[rows[i]];
      const Index count = starts[i + 1] - starts[i];
      std::copy_n(values + from, count, to + starts[i]);
      std::copy_n(matrix.places + from, count, storage.places.data() + starts[i]);
    }
    return MatrixView::compressed_rows(to, storage.places.data(), starts.data(), std::ssize(rows),
                                       matrix.columns);
  });
}

template <class T>
std::span<const T> copy_vector(std::span<const T> values, std::span<const Index> rows,
                               std::vector<T>& to) {
  to.resize(values.empty() ? 0 : rows.size());
  for (std::size_t i = 0; i < to.size(); ++i) to[i] = values[rows[i]];
  return to;
}

}  // namespace

HeldRows copy_rows(const RowBlock& from, std::span<const Index> rows, int threads) {
  const auto storage = std::make_shared<Storage>();
  const MatrixView& matrix = from.columns;
  const Index count = std::ssize(rows);
  const Index stored = matrix.sparse() ? matrix.slots : matrix.columns;
  MatrixView copy = matrix.compressed()
                        ? copy_compressed(matrix, rows, *storage)
                        : copy_matrix(matrix, stored, rows, threads, storage->values);
  if (matrix.sparse() && !matrix.compressed()) {
    storage->places = Buffer<std::int32_t>(count * stored);
    copy_entries(matrix.places, matrix, stored, rows, threads, storage->places.data());
    storage->slot_of.assign(matrix.slot_of, matrix.slot_of + matrix.columns);
    copy.slots = matrix.slots;
    copy.places = storage->places.data();
    copy.slot_of = storage->slot_of.data();
  }
  RowBlock block{copy, copy_vector(from.target, rows, storage->target),
                 copy_vector(from.weights, rows, storage->weights),
                 copy_vector(from.offsets, rows, storage->offsets)};
  for (std::size_t way = 0; way < kMaxClusterings; ++way)
    block.clusters.at(way) = copy_vector(from.clusters.at(way), rows, storage->clusters.at(way));
  if (from.targets.columns > 0)
    block.targets =
        copy_matrix(from.targets, from.targets.columns, rows, threads, storage->targets);
  return {block, storage};
}

}  // namespace talweg::cpu
