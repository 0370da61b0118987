// Products of dense matrices and vectors.
#include "cpu/kernels/dense.hpp"

#include <algorithm>

#include "cpu/kernels/dispatch.hpp"
#include "talweg/backend/family.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/dense.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace talweg::cpu::HWY_NAMESPACE {
namespace {

#include "cpu/kernels/vector_maths.inl"

// A block of the result stays in registers, of which AVX-512 has twice as many.
constexpr Index kVectors = kLanes == 8 ? 4 : 2;
constexpr Index kHeight = kVectors * kLanes;
constexpr Index kWidth = 6;
constexpr Index kDepth = 256;

/// Copies rows of a matrix so that each column's are neighbours, and pads them with zeros.
void pack_panel(const MatrixView& matrix, Index row, Index column, Index depth, double* to) {
  const Index height = std::min(kHeight, matrix.rows - row);
  const double* from = static_cast<const double*>(matrix.data) + row * matrix.row_stride +
                       column * matrix.column_stride;
  for (Index k = 0; k < depth; ++k, from += matrix.column_stride, to += kHeight) {
    if (height == kHeight && matrix.row_stride == 1) {
      TALWEG_UNROLL
      for (Index v = 0; v < kVectors; ++v) store(load(from + v * kLanes), to + v * kLanes);
    } else {
      for (Index i = 0; i < kHeight; ++i) to[i] = i < height ? from[i * matrix.row_stride] : 0;
    }
  }
}

/// A block that overhangs the right edge repeats the last column, and drops those results.
HWY_INLINE void add_block(const double* panel, const double* right, Index right_row_stride,
                          Index right_column_stride, Index depth, Index height, Index width,
                          double factor, double* result, Index result_stride) {
  const double* columns[kWidth];
  TALWEG_UNROLL
  for (Index j = 0; j < kWidth; ++j)
    columns[j] = right + std::min(j, width - 1) * right_column_stride;
  Real sums[kWidth][kVectors] = {};
  for (Index k = 0, at = 0; k < depth; ++k, at += right_row_stride) {
    Real left[kVectors];
    TALWEG_UNROLL
    for (Index v = 0; v < kVectors; ++v) left[v] = load(panel + k * kHeight + v * kLanes);
    TALWEG_UNROLL
    for (Index j = 0; j < kWidth; ++j) {
      const Real entry = constant(columns[j][at]);
      TALWEG_UNROLL
      for (Index v = 0; v < kVectors; ++v) sums[j][v] = mul_add(left[v], entry, sums[j][v]);
    }
  }
  TALWEG_UNROLL
  for (Index j = 0; j < kWidth; ++j) {
    if (j >= width) break;
    double* column = result + j * result_stride;
    double ragged[kHeight];
    if (height < kHeight) std::fill(std::copy_n(column, height, ragged), ragged + kHeight, 0.0);
    double* to = height < kHeight ? ragged : column;
    TALWEG_UNROLL
    for (Index v = 0; v < kVectors; ++v)
      store(mul_add(sums[j][v], constant(factor), load(to + v * kLanes)), to + v * kLanes);
    if (height < kHeight) std::copy_n(ragged, height, column);
  }
}

void add_product(double* result, Index result_stride, double factor, const MatrixView& left,
                 const MatrixView& right, double* space) {
  constexpr Index kPackedRows = kProductSpace / kDepth;
  for (Index k = 0; k < left.columns; k += kDepth) {
    const Index depth = std::min(kDepth, left.columns - k);
    for (Index first = 0; first < left.rows; first += kPackedRows) {
      const Index last = std::min(left.rows, first + kPackedRows);
      for (Index row = first; row < last; row += kHeight)
        pack_panel(left, row, k, depth, space + (row - first) * depth);
      for (Index j = 0; j < right.columns; j += kWidth) {
        const double* corner =
            static_cast<const double*>(right.data) + k * right.row_stride + j * right.column_stride;
        for (Index row = first; row < last; row += kHeight) {
          add_block(space + (row - first) * depth, corner, right.row_stride, right.column_stride,
                    depth, std::min(kHeight, last - row), std::min(kWidth, right.columns - j),
                    factor, result + j * result_stride + row, result_stride);
        }
      }
    }
  }
}

double dot(const double* a, const double* b, Index count) {
  constexpr Index kChains = 4;
  Real sums[kChains] = {};
  Index i = 0;
  for (; i + kChains * kLanes <= count; i += kChains * kLanes) {
    TALWEG_UNROLL
    for (Index k = 0; k < kChains; ++k)
      sums[k] = mul_add(load(a + i + k * kLanes), load(b + i + k * kLanes), sums[k]);
  }
  for (; i + kLanes <= count; i += kLanes) sums[0] = mul_add(load(a + i), load(b + i), sums[0]);
  double sum = sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
  for (; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

void update_and_multiply(double* matrix, Index size, Index stride, const double* u, const double* w,
                         const double* vector, double* product) {
  constexpr Index kColumns = 3;  // Each takes four registers.
  std::fill_n(product, size, 0.0);
  const auto one_entry = [&](Index i, Index j) {
    const double entry = matrix[j * stride + i] -= u[i] * w[j] + w[i] * u[j];
    product[j] += entry * vector[i];
    if (i != j) product[i] += entry * vector[j];
  };
  for (Index first = 0; first < size; first += kColumns) {
    const Index last = std::min(size, first + kColumns);
    const Index ragged_end = last + (size - last) % kLanes;
    for (Index j = first; j < last; ++j) {
      for (Index i = j; i < ragged_end; ++i) one_entry(i, j);
    }
    if (ragged_end == size) continue;
    Real us[kColumns];
    Real ws[kColumns];
    Real vs[kColumns];
    Real sums[kColumns] = {};
    TALWEG_UNROLL
    for (Index k = 0; k < kColumns; ++k) {
      us[k] = constant(-u[first + k]);
      ws[k] = constant(-w[first + k]);
      vs[k] = constant(vector[first + k]);
    }
    for (Index i = ragged_end; i < size; i += kLanes) {
      Real sum = load(product + i);
      TALWEG_UNROLL
      for (Index k = 0; k < kColumns; ++k) {
        double* place = matrix + (first + k) * stride + i;
        const Real entry = mul_add(load(u + i), ws[k], mul_add(load(w + i), us[k], load(place)));
        store(entry, place);
        sum = mul_add(entry, vs[k], sum);
        sums[k] = mul_add(entry, load(vector + i), sums[k]);
      }
      store(sum, product + i);
    }
    TALWEG_UNROLL
    for (Index k = 0; k < kColumns; ++k) product[first + k] += sum_lanes(sums[k]);
  }
}

constexpr DenseKernels kKernels{add_product, update_and_multiply, dot};

}  // namespace
}  // namespace talweg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace talweg::cpu {

const DenseKernels& dense_kernels(InstructionSet set) {
  return *TALWEG_FOR_INSTRUCTION_SET(set, kKernels);
}

}  // namespace talweg::cpu
#endif
