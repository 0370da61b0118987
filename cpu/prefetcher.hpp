#pragma once

#include "cpu/buffer.hpp"

namespace talweg::cpu {

/// Asks for the rows that a kernel will want next, a few cache lines at a time, so that memory
/// stays busy while the kernel computes.
class Prefetcher {
 public:
  Prefetcher() = default;

  /// Covers rows [begin, end), as far as they exist, in `calls` calls of advance().
  Prefetcher(const MatrixView& matrix, Index begin, Index end, Index calls) {
    const Index rows = std::min(end, matrix.rows) - begin;
    if (rows <= 0 || matrix.columns == 0) return;
    const Index bytes = matrix.element_bytes();
    if (matrix.row_stride == 1) {
      runs_ = matrix.columns;
      run_bytes_ = rows * bytes;
      run_stride_ = matrix.column_stride * bytes;
    } else if (matrix.column_stride == 1 && matrix.row_stride == matrix.columns) {
      runs_ = 1;
      run_bytes_ = rows * matrix.columns * bytes;
    } else if (matrix.column_stride == 1) {
      runs_ = rows;
      run_bytes_ = matrix.columns * bytes;
      run_stride_ = matrix.row_stride * bytes;
    }
    data_ = static_cast<const char*>(matrix.data);
    run_start_ = begin * matrix.row_stride * bytes;
    bytes_per_call_ = divide_up(runs_ * divide_up(run_bytes_, kCacheLine), calls) * kCacheLine;
  }

  [[gnu::always_inline]] void advance() {
    for (Index wanted = bytes_per_call_; wanted > 0 && runs_ > 0;) {
      const Index stop = std::min(run_bytes_, offset_ + wanted);
      wanted -= stop - offset_;
      Index offset = offset_;
      for (; offset < stop; offset += kCacheLine) {
        __builtin_prefetch(data_ + run_start_ + offset, 0, 2);
      }
      offset_ = offset;
      if (offset >= run_bytes_) {
        offset_ = 0;
        run_start_ += run_stride_;
        --runs_;
      }
    }
  }

 private:
  const char* data_ = nullptr;
  Index run_start_ = 0;
  Index runs_ = 0;
  Index run_bytes_ = 0;
  Index run_stride_ = 0;
  Index offset_ = 0;
  Index bytes_per_call_ = 0;
};

}  // namespace talweg::cpu
