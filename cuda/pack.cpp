#include "cuda/pack.hpp"

#include <algorithm>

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
  if (!matrix.sparse() && matrix.row_stride == matrix.columns &&
      (matrix.column_stride == 1 || matrix.columns == 1) && !packs_by_columns(matrix))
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

}  // namespace talweg::gpu
