#include "cuda/pack.hpp"

#include <algorithm>

namespace talweg::gpu {
namespace {

/// Rows [first, last), to where they belong in the whole.
template <class T>
void pack_rows(const T* values, const MatrixView& matrix, Index first, Index last, T* to) {
  if (packs_by_columns(matrix)) {
    for (Index j = 0; j < matrix.columns; ++j) {
      matrix.visit_column(j, [&](auto value) {
        for (Index i = first; i < last; ++i) to[j * matrix.rows + i] = static_cast<T>(value(i));
      });
    }
  } else if (!matrix.sparse() && matrix.column_stride == 1 && matrix.row_stride == matrix.columns) {
    std::copy(values + first * matrix.columns, values + last * matrix.columns,
              to + first * matrix.columns);
  } else {
    for (Index i = first; i < last; ++i) {
      for (Index j = 0; j < matrix.columns; ++j)
        to[i * matrix.columns + j] = static_cast<T>(matrix(i, j));
    }
  }
}

}  // namespace

// One thread copies at a third of the rate that the bus carries.
void pack(const MatrixView& matrix, void* to, int threads) {
  constexpr Index kEntriesForAThread = 65536;
  const auto team = static_cast<int>(
      std::clamp<Index>(matrix.rows * matrix.columns / kEntriesForAThread, 1, threads));
  matrix.visit([&]<class T>(const T* values) {
#pragma omp parallel for num_threads(team)
    for (int k = 0; k < team; ++k) {
      pack_rows(values, matrix, matrix.rows * k / team, matrix.rows * (k + 1) / team,
                static_cast<T*>(to));
    }
  });
}

}  // namespace talweg::gpu
