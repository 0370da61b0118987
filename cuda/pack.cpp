#include "cuda/pack.hpp"

#include <algorithm>

#include "talweg/backend/anchored_terms.hpp"

namespace talweg::gpu {
namespace {

/// Calls copy(first, last) on shares of `count` items. One thread copies at a third of the rate
/// that the bus carries.
template <class Copy>
void share_out(Index count, Index item_bytes, int threads, Copy copy) {
  constexpr Index kBytesForAThread = Index{1} << 17;
  const auto team =
      static_cast<int>(std::clamp<Index>(count * item_bytes / kBytesForAThread, 1, threads));
#pragma omp parallel for num_threads(team)
  for (int k = 0; k < team; ++k) copy(count * k / team, count * (k + 1) / team);
}

/// Entries [first, last) in the order by columns, so that each thread reads long stretches.
template <class T>
void pack_columns(const MatrixView& matrix, Index first, Index last, T* to) {
  for (Index j = first / matrix.rows; j * matrix.rows < last; ++j) {
    const Index top = j * matrix.rows;
    matrix.visit_column(j, [&](auto value) {
      for (Index at = std::max(first, top); at < std::min(last, top + matrix.rows); ++at)
        to[at] = static_cast<T>(value(at - top));
    });
  }
}

}  // namespace

void pack(const char* from, Index bytes, void* to, int threads) {
  share_out(bytes, 1, threads, [&](Index first, Index last) {
    std::copy(from + first, from + last, static_cast<char*>(to) + first);
  });
}

void pack(const MatrixView& matrix, void* to, int threads) {
  const Index entries = matrix.rows * matrix.columns;
  const Index bytes = matrix.element_bytes();
  if (matrix.row_stride == matrix.columns && (matrix.column_stride == 1 || matrix.columns == 1) &&
      !packs_by_columns(matrix))
    return pack(static_cast<const char*>(matrix.data), entries * bytes, to, threads);
  matrix.visit([&]<class T>(const T*) {
    T* packed = static_cast<T*>(to);
    if (packs_by_columns(matrix)) {
      return share_out(entries, bytes, threads,
                       [&](Index first, Index last) { pack_columns(matrix, first, last, packed); });
    }
    share_out(matrix.rows, matrix.columns * bytes, threads, [&](Index first, Index last) {
      for (Index i = first; i < last; ++i) {
        for (Index j = 0; j < matrix.columns; ++j)
          packed[i * matrix.columns + j] = static_cast<T>(matrix(i, j));
      }
    });
  });
}

HostLines compress(const MatrixView& sparse) {
  HostLines lines{{0}};
  lines.starts.reserve(sparse.rows + 1);
  lines.places.reserve(sparse.rows * sparse.row_entries());
  lines.values.reserve(lines.places.capacity());
  std::vector<RowEntry> room;
  for (Index row = 0; row < sparse.rows; ++row) {
    for (const auto& [column, value] : sorted_row(sparse, row, room)) {
      lines.places.push_back(column);
      lines.values.push_back(value);
    }
    lines.starts.push_back(std::ssize(lines.places));
  }
  return lines;
}

HostLines transposed(const HostLines& lines, Index across) {
  HostLines turned{std::vector<Index>(across + 2), std::vector<std::int32_t>(lines.places.size()),
                   std::vector<double>(lines.values.size())};
  for (const std::int32_t place : lines.places) ++turned.starts[place + 2];
  std::partial_sum(turned.starts.begin(), turned.starts.end(), turned.starts.begin());
  turned.starts.pop_back();
  for (Index line = 0; line + 1 < std::ssize(lines.starts); ++line) {
    for (Index at = lines.starts[line]; at < lines.starts[line + 1]; ++at) {
      const Index to = turned.starts[lines.places[at] + 1]++;
      turned.places[to] = static_cast<std::int32_t>(line);
      turned.values[to] = lines.values[at];
    }
  }
  return turned;
}

}  // namespace talweg::gpu
