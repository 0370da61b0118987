// Dot products of columns, a block of 4 × 3 at a time: the Gram matrix and the Cholesky update.
#include "cpu/kernels/cross.hpp"

#include <algorithm>

#include "cpu/kernels/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/cross.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace talweg::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Twelve sums and four operands fill sixteen registers.
constexpr Index kRows = 4;
constexpr Index kColumns = 3;
/// This many columns stay in the level-one cache while the others stream past.
constexpr Index kHeld = 8;

#include "cpu/kernels/sum_each.inl"

template <class T>
HWY_INLINE void cross_block(const CrossProducts& work, Index row, Index column, Index column_end) {
  const hn::ScalableTag<T> tag;
  using Vector = hn::Vec<decltype(tag)>;
  const T* columns = static_cast<const T*>(work.columns);
  // A block that overhangs an edge repeats the last column, and drops those results.
  const T* left[kRows];
  const T* right[kColumns];
  TALWEG_UNROLL
  for (Index i = 0; i < kRows; ++i) {
    left[i] = columns + std::min(row + i, work.last_row - 1) * work.stride;
  }
  TALWEG_UNROLL
  for (Index j = 0; j < kColumns; ++j) {
    const Index at = std::min(column + j, column_end - 1);
    right[j] = columns + at * work.stride;
    __builtin_prefetch(work.result + (at - work.result_first_column) * work.result_stride + row, 1);
  }

  Vector sums[kColumns][kRows] = {};
  const Index depth = work.depth;
  for (Index k = 0; k < depth; k += HWY_LANES(T)) {
    Vector operands[kColumns];
    TALWEG_UNROLL
    for (Index j = 0; j < kColumns; ++j) operands[j] = hn::LoadU(tag, right[j] + k);
    TALWEG_UNROLL
    for (Index i = 0; i < kRows; ++i) {
      auto operand = hn::LoadU(tag, left[i] + k);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
      asm("" : "+v"(operand.raw));  // Or the compiler loads it again for each product.
#endif
      TALWEG_UNROLL
      for (Index j = 0; j < kColumns; ++j)
        sums[j][i] = hn::MulAdd(operand, operands[j], sums[j][i]);
    }
  }

  T totals[kColumns][kRows];
  TALWEG_UNROLL
  for (Index j = 0; j < kColumns; ++j) sum_each(tag, sums[j], totals[j]);
  const double sign = work.sign;
  const Index rows = std::min(kRows, work.last_row - row);
  for (Index j = 0; j < column_end - column; ++j) {
    double* result =
        work.result + (column + j - work.result_first_column) * work.result_stride + row;
    if (rows == kRows) {
      for (Index i = 0; i < kRows; ++i) result[i] += sign * totals[j][i];
    } else {
      for (Index i = 0; i < rows; ++i) result[i] += sign * totals[j][i];
    }
  }
}

template <class T>
void cross_typed(const CrossProducts& work, Prefetcher& ahead) {
  for (Index held = work.first_row; held < work.last_row; held += kHeld) {
    const Index held_end = std::min(work.last_row, held + kHeld);
    // The next columns to be held are fetched a few lines at a time, during these ones' work.
    const auto* columns = static_cast<const T*>(work.columns);
    Index fetched = held_end * work.stride;
    const Index fetch_end =
        work.stride > 2 * work.depth ? 0 : std::min(work.last_row, held_end + kHeld) * work.stride;
    // From the right, so that a ragged block falls on the diagonal, where it is shortest.
    const Index leftmost = std::max(held, work.first_column);
    for (Index end = work.last_column; end > leftmost; end -= kColumns) {
      for (Index row = held; row < std::min(held_end, end); row += kRows) {
        ahead.advance();
        for (int line = 0; line < 4 && fetched < fetch_end;
             ++line, fetched += kCacheLine / sizeof(T)) {
          __builtin_prefetch(columns + fetched, 0, 2);
        }
        cross_block<T>(work, row, std::max(leftmost, end - kColumns), end);
      }
    }
  }
}

void cross(const CrossProducts& work, Prefetcher& ahead) {
  if (work.precision == Precision::float32) {
    cross_typed<float>(work, ahead);
  } else {
    cross_typed<double>(work, ahead);
  }
}

}  // namespace
}  // namespace talweg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace talweg::cpu {

CrossKernel cross_kernel(InstructionSet set) { return TALWEG_FOR_INSTRUCTION_SET(set, cross); }

}  // namespace talweg::cpu
#endif
