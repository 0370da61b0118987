#pragma once

#include <array>

#include "cpu/buffer.hpp"
#include "talweg/backend/rows.hpp"

namespace talweg::cpu {

/// Asks for the rows that a kernel will want next, a few cache lines at a time, so that memory
/// stays busy while the kernel computes.
class Prefetcher {
 public:
  Prefetcher() = default;

  /// Covers rows [begin, end), as far as they exist, in `calls` calls of advance().
  Prefetcher(const RowBlock& block, Index begin, Index end, Index calls) {
    const MatrixView& matrix = block.columns;
    const Index rows = std::min(end, matrix.rows) - begin;
    if (rows <= 0) return;
    for (const std::span<const double> vector : {block.target, block.weights}) {
      if (!vector.empty()) add(vector.data() + begin, 1, rows * Index{sizeof(double)}, 0);
    }
    const Index bytes = matrix.element_bytes();
    if (matrix.columns > 0 && matrix.column_starts == nullptr) {
      const char* corner =
          static_cast<const char*>(matrix.data) + begin * matrix.row_stride * bytes;
      if (matrix.row_stride == 1) {
        add(corner, matrix.columns, rows * bytes, matrix.column_stride * bytes);
      } else if (matrix.column_stride == 1 && matrix.row_stride == matrix.columns) {
        add(corner, 1, rows * matrix.columns * bytes, 0);
      } else if (matrix.column_stride == 1) {
        add(corner, rows, matrix.columns * bytes, matrix.row_stride * bytes);
      }
    }
    bytes_per_call_ = divide_up(bytes_per_call_ / kCacheLine, calls) * kCacheLine;
  }

  [[gnu::always_inline]] void advance() {
    for (Index wanted = bytes_per_call_; wanted > 0 && count_ > 0;) {
      Runs& runs = runs_[count_ - 1];
      const Index stop = std::min(runs.bytes, offset_ + wanted);
      const char* start = runs.first + runs.done * runs.stride;
      wanted -= stop - offset_;
      for (Index at = offset_; at < stop; at += kCacheLine) __builtin_prefetch(start + at, 0, 2);
      offset_ = stop < runs.bytes ? stop : 0;
      if (offset_ == 0 && ++runs.done == runs.count) --count_;
    }
  }

 private:
  /// Stretches of memory at even distances.
  struct Runs {
    const char* first;
    Index count;
    Index bytes;
    Index stride;
    Index done;
  };

  void add(const void* first, Index count, Index bytes, Index stride) {
    runs_[count_++] = {static_cast<const char*>(first), count, bytes, stride, 0};
    bytes_per_call_ += count * round_up(bytes, kCacheLine);
  }

  std::array<Runs, 3> runs_{};
  Index count_ = 0;
  Index offset_ = 0;
  Index bytes_per_call_ = 0;
};

}  // namespace talweg::cpu
