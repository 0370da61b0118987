// The row pass for a few columns, or for a polynomial in one. It finishes four vectors of rows
// before it reads the next, so that their margins stay in registers and memory is never idle.
#include "cpu/kernels/narrow.hpp"

#include <algorithm>

#include "cpu/kernels/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/narrow.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace talweg::cpu::HWY_NAMESPACE {
namespace {

#include "cpu/kernels/vector_maths.inl"

#include "cpu/kernels/gather.inl"
#include "talweg/backend/families.inl"

#include "cpu/kernels/row_losses.inl"

constexpr Index kVectors = 4;
constexpr Index kBlock = kVectors * kLanes;
constexpr Index kRowsAhead = 128;
using Block = Real[kVectors];

TALWEG_SHARED void load_block(const double* from, Block& values) {
  TALWEG_UNROLL
  for (Index k = 0; k < kVectors; ++k) values[k] = load(from + k * kLanes);
}

TALWEG_SHARED void add_products(const Block& a, const Block& b, double* lane_sums) {
  Real sum = a[0] * b[0];
  TALWEG_UNROLL
  for (Index k = 1; k < kVectors; ++k) sum = mul_add(a[k], b[k], sum);
  store(load(lane_sums) + sum, lane_sums);
}

/// The constants of the terms after the intercept, and where a block's values of them go.
struct Slopes {
  Index count;
  const double* scales;
  const double* offsets;
  const double* coefficients;
  double* values;

  TALWEG_SHARED Affine map(Index j) const { return Affine::of(scales[j], offsets[j]); }

  template <bool Margins>
  TALWEG_SHARED void keep(Index j, Index vector, Real value, Real weight, Block& margins) const {
    store(value, values + j * kBlock + vector * kLanes);
    if constexpr (Margins) margins[vector] = mul_add(value, weight, margins[vector]);
  }
};

template <class Reader>
struct ColumnTerms {
  Reader read;

  template <bool Margins>
  TALWEG_SHARED void make(const Slopes& slopes, Index row, const double*, Block& margins) const {
    Index j = 0;
    for (; j + 2 <= slopes.count; j += 2) make_pair<Margins, 0>(slopes, row, j, margins);
    if (j < slopes.count) make_pair<Margins, 1>(slopes, row, j - 1, margins);
  }

  /// An odd last column is read as the second of a pair.
  template <bool Margins, Index First>
  TALWEG_SHARED void make_pair(const Slopes& slopes, Index row, Index column,
                               Block& margins) const {
    Affine maps[2];
    Real coefficients[2];
    TALWEG_UNROLL
    for (Index k = First; k < 2; ++k) {
      maps[k] = slopes.map(column + k);
      coefficients[k] = constant(Margins ? slopes.coefficients[column + k] : 0);
      read.fetch_block(row + kRowsAhead, kBlock, column + k);
    }
    TALWEG_UNROLL
    for (Index vector = 0; vector < kVectors; ++vector) {
      const Pair pair = read(row + vector * kLanes, std::max<Index>(column, 0));
      TALWEG_UNROLL
      for (Index k = First; k < 2; ++k)
        slopes.keep<Margins>(column + k, vector, maps[k](pair.of[k]), coefficients[k], margins);
    }
  }
};

struct ChainTerms {
  ByColumns<double> read;

  template <bool Margins>
  TALWEG_SHARED void make(const Slopes& slopes, Index row, const double* row_weights,
                          Block& margins) const {
    Block x;
    Block values;
    read.fetch_block(row + kRowsAhead, kBlock, 0);
    load_block(read.corner + row, x);
    TALWEG_UNROLL
    for (Index k = 0; k < kVectors; ++k) {
      // A row of weight 0 starts from zero, so that its powers cannot overflow.
      values[k] = row_weights == nullptr ? constant(1)
                                         : select(load(row_weights + k * kLanes) > constant(0),
                                                  constant(1), constant(0));
    }
    for (Index j = 0; j < slopes.count; ++j) {
      const Affine map = slopes.map(j);
      const Real weight = constant(Margins ? slopes.coefficients[j] : 0);
      TALWEG_UNROLL
      for (Index k = 0; k < kVectors; ++k) {
        values[k] = values[k] * map(x[k]);
        slopes.keep<Margins>(j, k, values[k], weight, margins);
      }
    }
  }
};

struct Request {
  const RowSource& source;
  LossFunction loss;
  const double* coefficients;
  SweepSpace& space;
  Index diagonals;
};

/// Whole blocks of rows. A null pointer means zeros, or for the weights, ones.
struct Stretch {
  Index rows;
  const double* targets;
  const double* row_weights;
  const double* offsets;
  double* residuals;
};

struct BlockSums {
  const double* terms;
  Index first;
  Index size;
  Index diagonals;
  double* gradient;
  double* pairs;

  template <bool Unit>
  TALWEG_SHARED void add(const Block& slopes, const Block& curvatures) const {
    Block values;
    if (diagonals == 0) {
      for (Index j = first; j < size; ++j) {
        load_block(terms + j * kBlock, values);
        add_products(values, slopes, gradient + j * kMaxLanes);
      }
      return;
    }
    double* next = pairs;
    for (Index j = 0; j < size; ++j) {
      load_block(terms + j * kBlock, values);
      if (j >= first) add_products(values, slopes, gradient + j * kMaxLanes);
      Block weighted;
      TALWEG_UNROLL
      for (Index k = 0; k < kVectors; ++k)
        weighted[k] = Unit ? values[k] : values[k] * curvatures[k];
      add_products(values, weighted, next);
      next += kMaxLanes;
      for (Index i = j - 1; i > std::max<Index>(j - diagonals, -1); --i, next += kMaxLanes) {
        load_block(terms + i * kBlock, values);
        add_products(values, weighted, next);
      }
    }
  }
};

/// `Unit` is squared loss with every weight 1.
template <bool Unit, class Terms>
void sweep_blocks(const Request& request, const Terms terms, const Stretch stretch) {
  const RowSource& source = request.source;
  SweepSpace& space = request.space;
  const Index first = source.basis.first_slope();
  const bool at_zero = request.coefficients == nullptr;
  const Slopes slopes{source.basis.size() - first, source.scales() + first,
                      source.offsets() + first, at_zero ? nullptr : request.coefficients + first,
                      space.terms.data() + first * kBlock};
  const BlockSums sums{space.terms.data(),     first,
                       source.basis.size(),    request.diagonals,
                       space.lane_sums.data(), space.pair_sums.data()};
  const double intercept = at_zero || first == 0 ? 0 : request.coefficients[0];
  std::fill_n(space.terms.data(), first * kBlock, 1.0);
  RowLosses losses = RowLosses::of(source, request.loss);
  for (Index row = 0; row < stretch.rows; row += kBlock) {
    const double* row_weights = Unit || !stretch.row_weights ? nullptr : stretch.row_weights + row;
    Block margins;
    TALWEG_UNROLL
    for (Index k = 0; k < kVectors; ++k) {
      margins[k] = constant(intercept);
      if (stretch.offsets != nullptr)
        margins[k] =
            mul_add(load(stretch.offsets + row + k * kLanes), losses.target_map.scale, margins[k]);
    }
    at_zero ? terms.template make<false>(slopes, row, row_weights, margins)
            : terms.template make<true>(slopes, row, row_weights, margins);
    if (stretch.targets != nullptr)
      ByColumns<double>{stretch.targets, 0}.fetch_block(row + kRowsAhead, kBlock, 0);
    Block curvatures;
    TALWEG_UNROLL
    for (Index k = 0; k < kVectors; ++k) {
      const Index at = row + k * kLanes;
      const Real target = stretch.targets != nullptr ? load(stretch.targets + at) : constant(0);
      if (stretch.residuals != nullptr)
        store(losses.reported(margins[k], target), stretch.residuals + at);
      const LossTerms loss =
          Unit ? losses.add_unit(margins[k], target)
               : losses.add(margins[k], target,
                            row_weights != nullptr ? load(row_weights + k * kLanes) : constant(1));
      margins[k] = loss.slope;
      curvatures[k] = loss.curvature;
    }
    sums.add<Unit>(margins, curvatures);
  }
  losses.save(source, space);
}

template <class Terms>
void sweep_stretch(const Request& request, const Terms& terms, const Stretch& stretch) {
  request.loss.kind == Loss::squared&& stretch.row_weights == nullptr
      ? sweep_blocks<true>(request, terms, stretch)
      : sweep_blocks<false>(request, terms, stretch);
}

/// Returns false if the layout does not allow it.
template <class T>
bool sweep_in_place(const Request& request, const T* values, Index begin, const Stretch& stretch) {
  const MatrixView& matrix = request.source.rows.columns;
  const T* corner = values + begin * matrix.row_stride;
  if (!request.source.linear) {
    if constexpr (std::is_same_v<T, double>) {
      if (matrix.row_stride != 1) return false;
      sweep_stretch(request, ChainTerms{{corner, 0}}, stretch);
    }
    return std::is_same_v<T, double>;
  }
  if (request.space.reading == Reading::by_columns || matrix.columns == 0) {
    const Index stride = matrix.columns > 1 ? matrix.column_stride : 0;
    sweep_stretch(request, ColumnTerms<ByColumns<T>>{{corner, stride}}, stretch);
    return true;
  }
  if (request.space.reading != Reading::by_rows) return false;
  sweep_stretch(request, ColumnTerms<ByRows<T>>{{corner, matrix.row_stride}}, stretch);
  return true;
}

/// For any layout, and for rows that end raggedly.
void sweep_gathered(const Request& request, const TileShape& shape, double* residuals) {
  const RowBlock& rows = request.source.rows;
  double* columns = request.space.columns.data();
  double* scratch = request.space.by_row.data();
  const Index count = request.source.linear ? rows.columns.columns : 1;
  gather_columns(rows.columns, shape, 0, count, columns);
  const bool all_ones = rows.weights.empty() && shape.rows == shape.padded_rows;
  const Stretch stretch{
      shape.padded_rows, gather_vector(rows.target, 0, shape, scratch),
      all_ones ? nullptr : gather_vector(rows.weights, 1, shape, scratch + shape.stride),
      rows.offsets.empty() ? nullptr
                           : gather_vector(rows.offsets, 0, shape, scratch + 2 * shape.stride),
      residuals == nullptr ? nullptr : scratch + 3 * shape.stride};
  const ByColumns<double> read{columns, count > 1 ? shape.stride : 0};
  request.source.linear ? sweep_stretch(request, ColumnTerms<ByColumns<double>>{read}, stretch)
                        : sweep_stretch(request, ChainTerms{read}, stretch);
  if (residuals != nullptr) std::copy_n(stretch.residuals, shape.rows, residuals + shape.first_row);
}

void sweep(const RowSource& source, LossFunction loss, const double* coefficients, Index begin,
           Index end, SweepSpace& space, Index diagonals, double* residuals) {
  const Request request{source, loss, coefficients, space, diagonals};
  const RowBlock rows = source.rows.slice(begin, (end - begin) / kBlock * kBlock);
  const auto unless_empty = [](std::span<const double> values) {
    return values.empty() ? nullptr : values.data();
  };
  const Stretch whole{rows.columns.rows, unless_empty(rows.target), unless_empty(rows.weights),
                      unless_empty(rows.offsets),
                      residuals == nullptr ? nullptr : residuals + begin};
  const MatrixView& matrix = source.rows.columns;
  const bool in_place =
      matrix.precision == Precision::float32
          ? sweep_in_place(request, static_cast<const float*>(matrix.data), begin, whole)
          : sweep_in_place(request, static_cast<const double*>(matrix.data), begin, whole);
  const Index most =
      source.linear && space.reading != Reading::gathered ? kTileUnit : space.tile_rows;
  for (Index row = in_place ? begin + whole.rows : begin; row < end; row += most)
    sweep_gathered(request, tile_shape(row, end, most), residuals);
}

}  // namespace
}  // namespace talweg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace talweg::cpu {

NarrowKernel narrow_kernel(InstructionSet set) { return TALWEG_FOR_INSTRUCTION_SET(set, sweep); }

}  // namespace talweg::cpu
#endif
