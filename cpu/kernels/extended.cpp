// Passes over the rows in double-double arithmetic.
#include "cpu/kernels/extended.hpp"

#include <algorithm>
#include <cmath>

#include "cpu/kernels/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/extended.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace talweg::cpu::HWY_NAMESPACE {
namespace {

#include "cpu/kernels/vector_maths.inl"

#include "cpu/kernels/gather.inl"

TALWEG_SHARED Real product_error(Real a, Real b, Real product) {
#if HWY_NATIVE_FMA
  return hn::MulSub(a, b, product);
#else
  double lanes[3][kLanes];
  store(a, lanes[0]);
  store(b, lanes[1]);
  store(product, lanes[2]);
  for (Index l = 0; l < kLanes; ++l) lanes[2][l] = std::fma(lanes[0][l], lanes[1][l], -lanes[2][l]);
  return load(lanes[2]);
#endif
}

#include "talweg/backend/double_double.inl"

using Extended = Compensated<Real>;

/// Turns two vectors of (hi, lo) pairs into one of each part, and back. It also reorders the
/// lanes, which neither a sum nor a round trip notices.
TALWEG_SHARED Extended interleave(Real a, Real b) {
#if HWY_TARGET == HWY_SCALAR
  return {a, b};
#else
  return {hn::InterleaveLower(kTag, a, b), hn::InterleaveUpper(kTag, a, b)};
#endif
}

TALWEG_SHARED Extended load_extended(const DoubleDouble* from) {
  const auto* parts = reinterpret_cast<const double*>(from);
  return interleave(load(parts), load(parts + kLanes));
}

TALWEG_SHARED void store_extended(Extended value, DoubleDouble* to) {
  auto* parts = reinterpret_cast<double*>(to);
  const Extended pairs = interleave(value.hi, value.lo);
  store(pairs.hi, parts);
  store(pairs.lo, parts + kLanes);
}

TALWEG_SHARED Extended broadcast(DoubleDouble value) {
  return {constant(value.hi), constant(value.lo)};
}

/// (x − shift) × scale, exactly.
TALWEG_SHARED Extended shifted(const Affine& map, Real x) {
  return two_sum(x * map.scale, map.offset);
}

/// sum += a × b, as `accumulate`, with the small products fused.
TALWEG_SHARED void add_product(Extended& sum, Extended a, Extended b) {
  const Extended product = two_product(a.hi, b.hi);
  const Extended high = two_sum(sum.hi, product.hi);
  sum = {high.hi, sum.lo + (high.lo + mul_add(a.hi, b.lo, mul_add(a.lo, b.hi, product.lo)))};
}

/// A tile holds each vector as it stands, which spares the shuffles.
TALWEG_SHARED Extended load_tile(const DoubleDouble* from) {
  const auto* parts = reinterpret_cast<const double*>(from);
  return {load(parts), load(parts + kLanes)};
}

TALWEG_SHARED void store_tile(Extended value, DoubleDouble* to) {
  auto* parts = reinterpret_cast<double*>(to);
  store(value.hi, parts);
  store(value.lo, parts + kLanes);
}

/// It is left unnormalised.
TALWEG_SHARED DoubleDouble sum_extended_lanes(Extended lanes) {
  double hi[kLanes];
  store(lanes.hi, hi);
  DoubleDouble sum{hi[0], sum_lanes(lanes.lo)};
  for (Index l = 1; l < kLanes; ++l) {
    const DoubleDouble high = scalar::two_sum(sum.hi, hi[l]);
    sum = {high.hi, sum.lo + high.lo};
  }
  return sum;
}

/// sums[k] += the tile's column k · `other`, for k below `count`.
void add_dots(const DoubleDouble* tile, Index count, const TileShape& shape,
              const DoubleDouble* other, DoubleDouble* sums) {
  for (Index k = 0; k < count; k += 2) {
    const DoubleDouble* first = tile + k * shape.stride;
    const DoubleDouble* second = first + (k + 1 < count ? shape.stride : 0);
    Extended lanes[2] = {};
    for (Index i = 0; i < shape.padded_rows; i += kLanes) {
      const Extended factor = load_tile(other + i);
      add_product(lanes[0], load_tile(first + i), factor);
      add_product(lanes[1], load_tile(second + i), factor);
    }
    sums[k] += sum_extended_lanes(lanes[0]);
    if (k + 1 < count) sums[k + 1] += sum_extended_lanes(lanes[1]);
  }
}

DoubleDouble dot(const DoubleDouble* a, const DoubleDouble* b, Index count) {
  Extended lanes{};
  Index i = 0;
  for (; i + kLanes <= count; i += kLanes)
    add_product(lanes, load_extended(a + i), load_extended(b + i));
  DoubleDouble sum = sum_extended_lanes(lanes);
  for (; i < count; ++i) scalar::accumulate(sum, a[i], b[i]);
  return scalar::two_sum(sum.hi, sum.lo);
}

void add_scaled(DoubleDouble* y, DoubleDouble factor, const DoubleDouble* x, Index count) {
  const Extended factors = broadcast(factor);
  Index i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    Extended sum = load_extended(y + i);
    add_product(sum, factors, load_extended(x + i));
    store_extended(ordered_sum(sum.hi, sum.lo), y + i);
  }
  for (; i < count; ++i) y[i] += factor * x[i];
}

/// Fills the tile with the terms, and returns the row weights.
const double* make_terms(const RowSource& source, const TileShape& shape, ExtendedSpace& space) {
  const MatrixView& columns = source.rows.columns;
  gather_columns(columns, shape, 0, columns.columns, space.scratch.data());
  const double* row_weights =
      gather_vector(source.rows.weights, 1, shape, &space.scratch[columns.columns * shape.stride]);
  const Real zero = constant(0);
  for (Index j = 0; j < source.basis.size(); ++j) {
    const Term& term = source.basis.terms[j];
    const Affine map = Affine::of(source.scales()[j], source.offsets()[j]);
    DoubleDouble* to = &space.tile[j * shape.stride];
    for (Index i = 0; i < shape.padded_rows; i += kLanes) {
      Extended value{constant(1), zero};
      if (term.column != kNone) {
        const Real x = load(&space.scratch[term.column * shape.stride + i]);
        value = shifted(map, select(load(row_weights + i) > zero, x, constant(term.shift)));
      }
      if (term.parent != kNone)
        value = value * load_tile(&space.tile[term.parent * shape.stride + i]);
      store_tile(value, to + i);
    }
  }
  return row_weights;
}

void sweep(const RowSource& source, const DoubleDouble* coefficients, Index begin, Index end,
           ExtendedSpace& space, double* residuals) {
  const Basis& basis = source.basis;
  const Index size = basis.size();
  const Affine map = Affine::of(basis.target_scale, source.target_offset());
  const Real zero = constant(0);
  for (Index row = begin; row < end; row += space.tile_rows) {
    const TileShape shape = tile_shape(row, end, space.tile_rows);
    const double* row_weights = make_terms(source, shape, space);
    double* spare = &space.scratch[(source.rows.columns.columns + 1) * shape.stride];
    const double* targets = gather_vector(source.rows.target, 0, shape, spare);
    const double* offsets =
        source.rows.offsets.empty()
            ? nullptr
            : gather_vector(source.rows.offsets, 0, shape, spare + shape.stride);
    DoubleDouble* slopes = &space.tile[size * shape.stride];
    Real sums[5] = {};
    for (Index i = 0; i < shape.padded_rows; i += kLanes) {
      const Real weight = load(row_weights + i);
      const Extended target =
          shifted(map, select(weight > zero, load(targets + i), constant(basis.target_shift)));
      Extended sum{zero - target.hi, zero - target.lo};
      if (offsets != nullptr) sum = sum + Extended{load(offsets + i) * map.scale, zero};
      for (Index j = 0; j < size; ++j) {
        add_product(sum, load_tile(&space.tile[j * shape.stride + i]), broadcast(coefficients[j]));
      }
      const Extended residual = two_sum(sum.hi, sum.lo);
      const Extended slope = residual * weight;
      store_tile(slope, slopes + i);
      store(residual.hi, spare + i);
      sums[0] = sums[0] + weight;
      sums[1] = mul_add(slope.hi, residual.hi, sums[1]);
      sums[2] = sums[2] + magnitude(slope.hi);
      sums[3] = mul_add(weight, target.hi, sums[3]);
      sums[4] = mul_add(weight * target.hi, target.hi, sums[4]);
    }
    space.totals += {sum_lanes(sums[0]), sum_lanes(sums[1]) / 2, sum_lanes(sums[2]),
                     sum_lanes(sums[3]), sum_lanes(sums[4])};
    if (residuals != nullptr) std::copy_n(spare, shape.rows, residuals + row);
    add_dots(space.tile.data(), size, shape, slopes, space.sums.data());
  }
}

void curvature(const RowSource& source, SecondOrder order, Index begin, Index end,
               ExtendedSpace& space) {
  const Index size = source.basis.size();
  for (Index row = begin; row < end; row += space.tile_rows) {
    const TileShape shape = tile_shape(row, end, space.tile_rows);
    const double* row_weights = make_terms(source, shape, space);
    DoubleDouble* weighted = &space.tile[size * shape.stride];
    for (Index j = 0; j < size; ++j) {
      for (Index i = 0; i < shape.padded_rows; i += kLanes) {
        store_tile(load_tile(&space.tile[j * shape.stride + i]) * load(row_weights + i),
                   weighted + i);
      }
      if (order == SecondOrder::gram) {
        add_dots(space.tile.data(), j + 1, shape, weighted, &space.sums[j * size]);
        continue;
      }
      add_dots(&space.tile[j * shape.stride], 1, shape, weighted, &space.sums[size + j]);
      for (Index i = 0; i < shape.padded_rows; i += kLanes)
        store_tile({load(row_weights + i), constant(0)}, weighted + i);
      add_dots(&space.tile[j * shape.stride], 1, shape, weighted, &space.sums[j]);
    }
  }
}

constexpr ExtendedKernels kKernels{sweep, curvature, dot, add_scaled};

}  // namespace
}  // namespace talweg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace talweg::cpu {

ExtendedSpace::ExtendedSpace(const RowSource& source, SecondOrder order) {
  const bool with_gram = order == SecondOrder::gram;
  const Index size = source.basis.size();
  const Index wanted = with_gram ? 5 * kTileUnit : (size <= 16 ? 3 : 1) * kTileUnit;
  tile_rows = std::min(wanted, round_up(source.rows.columns.rows, kTileUnit));
  tile = Buffer<DoubleDouble>(tile_rows * (size + 1));
  scratch = Buffer<double>(tile_rows * (source.rows.columns.columns + 3));
  sums = Buffer<DoubleDouble>((with_gram ? size : order == SecondOrder::moments ? 2 : 1) * size);
  sums.clear();
}

const ExtendedKernels& extended_kernels(InstructionSet set) {
  return *TALWEG_FOR_INSTRUCTION_SET(set, kKernels);
}

}  // namespace talweg::cpu
#endif
