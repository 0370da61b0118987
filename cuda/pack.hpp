#pragma once

#include "talweg/matrix_view.hpp"

namespace talweg::gpu {

/// The order that `pack` chooses, since it suits the source.
inline bool packs_by_columns(const MatrixView& matrix) {
  return (matrix.row_stride == 1 || matrix.sparse()) && matrix.columns > 1;
}

/// Copies a matrix's entries to `to`, with no gaps, in their own precision.
void pack(const MatrixView& matrix, void* to, int threads);
void pack(const char* from, Index bytes, void* to, int threads);

}  // namespace talweg::gpu
