#pragma once

#include <vector>

#include "talweg/matrix_view.hpp"

namespace talweg::gpu {

/// The order that `pack` chooses, since it suits the source.
inline bool packs_by_columns(const MatrixView& matrix) {
  return matrix.row_stride == 1 && matrix.columns > 1;
}

/// Copies a matrix's entries to `to`, with no gaps, in their own precision.
void pack(const MatrixView& matrix, void* to, int threads);
void pack(const char* from, Index bytes, void* to, int threads);

/// As CompressedLines, in the host's memory.
struct HostLines {
  std::vector<Index> starts;
  std::vector<std::int32_t> places;
  std::vector<double> values;
};

/// By rows.
HostLines compress(const MatrixView& sparse);
HostLines transposed(const HostLines& lines, Index across);

}  // namespace talweg::gpu
