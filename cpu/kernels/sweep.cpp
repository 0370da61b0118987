// The fused row pass: terms, margins, loss and gradient from one read of the rows.
#include "cpu/kernels/sweep.hpp"

#include <algorithm>
#include <bit>

#include "cpu/kernels/dispatch.hpp"
#include "cpu/prefetcher.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/sweep.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace talweg::cpu::HWY_NAMESPACE {
namespace {

#include "cpu/kernels/vector_maths.inl"

#include "cpu/kernels/gather.inl"
#include "talweg/backend/losses.inl"

/// Independent sums that hide the latency of a multiply-add.
constexpr Index kChains = 4;

/// One tile of rows on its way through the pass.
class Tile {
 public:
  Tile(const RowSource& source, SweepSpace& space, const TileShape& shape, Prefetcher& ahead)
      : source_(source),
        space_(space),
        shape_(shape),
        ahead_(ahead),
        margins_(space.scratch.data() + space.scratch.size() - 4 * shape.stride),
        root_curvatures_(margins_ + shape.stride),
        targets_(gather_vector(source.rows.target, 0, shape, margins_ + 2 * shape.stride)),
        row_weights_(gather_vector(source.rows.weights, 1, shape, margins_ + 3 * shape.stride)) {}

  /// Fills the tile with terms [first, last).
  void make_terms(Index first, Index last) {
    const Basis& basis = source_.basis;
    const Index slope = std::max(first, basis.first_slope());
    if (slope > first) {
      for (Index i = 0; i < shape_.padded_rows; i += kLanes) store(constant(1), term(0) + i);
    }
    if (source_.linear) {
      gather_columns(source_.rows.columns, shape_, slope - basis.first_slope(), last - slope,
                     basis.terms.data() + slope, term(slope - first), ahead_);
      return;
    }
    const MatrixView& columns = source_.rows.columns;
    gather_columns(columns, shape_, 0, columns.columns, nullptr, space_.scratch.data(), ahead_);
    for (Index j = slope; j < last; ++j) multiply_out(basis.terms[j], term(j));
  }

  void clear_margins() {
    for (Index i = 0; i < shape_.padded_rows; i += kLanes) store(constant(0), margins_ + i);
  }

  /// margins += tile × weights
  void add_margins(const double* weights, Index count) {
    constexpr Index kWide = 2 * kChains * kLanes;
    Index i = 0;
    for (; i + kWide <= shape_.padded_rows; i += kWide) add_margins<2 * kChains>(weights, count, i);
    if (i < shape_.padded_rows) add_margins<kChains>(weights, count, i);
  }

  void write_residuals(double* residuals) const {
    const Basis& basis = source_.basis;
    const double offset = basis.target_shift * basis.target_scale;
    for (Index i = 0; i < shape_.rows; ++i) {
      residuals[shape_.first_row + i] = margins_[i] - (targets_[i] * basis.target_scale - offset);
    }
  }

  /// Adds to the totals, and replaces each margin by w ℓ′.
  template <bool Curvature>
  void apply_loss(Loss loss) {
    const Affine map = Affine::of({kNone, kNone, source_.basis.target_shift,
                                   source_.basis.target_scale});
    Real weight = constant(0);
    Real value = weight;
    Real absolute = weight;
    Real target_sum = weight;
    Real target_squares = weight;
    for (Index i = 0; i < shape_.padded_rows; i += kLanes) {
      const Real row_weight = load(row_weights_ + i);
      const Real target = select(row_weight > constant(0), map(load(targets_ + i)), constant(0));
      const LossTerms terms = weighted_loss(loss, load(margins_ + i), target, row_weight);
      store(terms.slope, margins_ + i);
      if constexpr (Curvature) {
        const bool unit = loss == Loss::squared && source_.rows.weights.empty();
        store(unit ? terms.curvature : hn::Sqrt(terms.curvature), root_curvatures_ + i);
      }
      weight = weight + row_weight;
      value = value + terms.value;
      absolute = absolute + magnitude(terms.slope);
      target_sum = mul_add(row_weight, target, target_sum);
      target_squares = mul_add(row_weight * target, target, target_squares);
    }
    space_.totals += {sum_lanes(weight), sum_lanes(value), sum_lanes(absolute),
                      sum_lanes(target_sum), sum_lanes(target_squares)};
  }

  /// gradient += tileᵀ × w ℓ′, for terms [first, last).
  void add_gradient(Index first, Index last) {
    Index j = first;
    for (; j + kChains <= last; j += kChains) add_gradient<kChains>(j - first, j);
    for (; j < last; ++j) add_gradient<1>(j - first, j);
  }

  /// As add_gradient, and copies the terms times √(w ℓ″) to a panel.
  template <class T>
  void add_gradient_and_stage(Index first, Index last, T* panel, Index panel_stride) {
    const Index kind_stride = source_.basis.size() * kMaxLanes;
    const Index rows = shape_.padded_rows;
    const double* slopes = margins_;
    const double* roots = root_curvatures_;
    for (Index j = first; j < last; ++j) {
      const double* from = term(j - first);
      T* to = panel + j * panel_stride;
      Real sums[3][2] = {};
      for (Index pair = 0; pair < rows; pair += 2 * kLanes) {
        TALWEG_UNROLL
        for (Index k = 0; k < 2; ++k) {
          const Index i = pair + k * kLanes;
          const Real value = load(from + i);
          const Real root = load(roots + i);
          const Real staged = value * root;
          sums[0][k] = mul_add(value, load(slopes + i), sums[0][k]);
          sums[1][k] = mul_add(staged, root, sums[1][k]);
          sums[2][k] = mul_add(staged, staged, sums[2][k]);
          store_as(staged, to + i);
        }
      }
      TALWEG_UNROLL
      for (Index kind = 0; kind < 3; ++kind) {
        double* total = &space_.lane_sums[kind * kind_stride + j * kMaxLanes];
        store(load(total) + (sums[kind][0] + sums[kind][1]), total);
      }
    }
  }

 private:
  double* term(Index j) const { return space_.tile.data() + j * shape_.stride; }

  static TALWEG_SHARED void store_as(Real value, double* to) { store(value, to); }
  static TALWEG_SHARED void store_as(Real value, float* to) {
    const hn::Rebind<float, Lanes> tag;
    hn::StoreU(hn::DemoteTo(tag, value), tag, to);
  }

  TALWEG_SHARED void multiply_out(const Term& definition, double* to) const {
    const Affine map = Affine::of(definition);
    const double* column = space_.scratch.data() + definition.column * shape_.stride;
    const Index rows = shape_.padded_rows;
    if (definition.parent == kNone) {
      // A row of weight 0 starts from zero, so that its powers cannot overflow.
      const double* row_weights = row_weights_;
      for (Index i = 0; i < rows; i += kLanes) {
        const Mask counted = load(row_weights + i) > constant(0);
        store(select(counted, map(load(column + i)), constant(0)), to + i);
      }
      return;
    }
    const double* parent = term(definition.parent);
    for (Index group = 0; group < rows; group += kChains * kLanes) {
      TALWEG_UNROLL
      for (Index k = 0; k < kChains; ++k) {
        const Index i = group + k * kLanes;
        store(load(parent + i) * map(load(column + i)), to + i);
      }
    }
  }

  template <Index Vectors>
  TALWEG_SHARED void add_margins(const double* weights, Index count, Index first_row) {
    Real sums[Vectors];
    TALWEG_UNROLL
    for (Index k = 0; k < Vectors; ++k) sums[k] = load(margins_ + first_row + k * kLanes);
    const double* from = term(0) + first_row;
    for (Index j = 0; j < count; ++j, from += shape_.stride) {
      const Real weight = constant(weights[j]);
      TALWEG_UNROLL
      for (Index k = 0; k < Vectors; ++k) sums[k] = mul_add(load(from + k * kLanes), weight, sums[k]);
    }
    TALWEG_UNROLL
    for (Index k = 0; k < Vectors; ++k) store(sums[k], margins_ + first_row + k * kLanes);
  }

  template <Index Terms>
  TALWEG_SHARED void add_gradient(Index in_tile, Index j) {
    Real sums[Terms][2] = {};
    const double* from = term(in_tile);
    for (Index pair = 0; pair < shape_.padded_rows; pair += 2 * kLanes) {
      TALWEG_UNROLL
      for (Index k = 0; k < 2; ++k) {
        const Index i = pair + k * kLanes;
        const Real slope = load(margins_ + i);
        TALWEG_UNROLL
        for (Index t = 0; t < Terms; ++t) {
          sums[t][k] = mul_add(load(from + t * shape_.stride + i), slope, sums[t][k]);
        }
      }
    }
    TALWEG_UNROLL
    for (Index t = 0; t < Terms; ++t) {
      double* total = &space_.lane_sums[(j + t) * kMaxLanes];
      store(load(total) + (sums[t][0] + sums[t][1]), total);
      ahead_.advance();
    }
  }

  const RowSource& source_;
  SweepSpace& space_;
  const TileShape shape_;
  Prefetcher& ahead_;
  double* const margins_;
  double* const root_curvatures_;
  const double* const targets_;
  const double* const row_weights_;
};

void sweep(const RowSource& source, Loss loss, const double* weights, Index begin, Index end,
           SweepSpace& space, const Panel* panel, double* residuals) {
  const Index size = source.basis.size();
  const bool whole = size <= space.tile_terms;
  for (Index row = begin; row < end; row += space.tile_rows) {
    const Index next = row + space.tile_rows;
    // With a panel, the Gram kernel has fetched these rows already.
    Prefetcher ahead = panel != nullptr
                           ? Prefetcher()
                           : Prefetcher(source.rows.columns, next, next + space.tile_rows,
                                        (whole ? 1 : 2) * source.rows.columns.columns + size);
    Tile tile(source, space, tile_shape(row, end, space.tile_rows), ahead);
    if (whole && space.held_row != row) tile.make_terms(0, size);
    space.held_row = whole ? row : kNone;

    tile.clear_margins();
    for (Index first = 0; first < size && weights != nullptr; first += space.tile_terms) {
      const Index last = std::min(size, first + space.tile_terms);
      if (!whole) tile.make_terms(first, last);
      tile.add_margins(weights + first, last - first);
    }
    if (residuals != nullptr) tile.write_residuals(residuals);
    panel != nullptr ? tile.apply_loss<true>(loss) : tile.apply_loss<false>(loss);

    for (Index first = 0; first < size; first += space.tile_terms) {
      const Index last = std::min(size, first + space.tile_terms);
      if (!whole) tile.make_terms(first, last);
      if (panel == nullptr) {
        tile.add_gradient(first, last);
      } else if (panel->precision == Precision::float32) {
        tile.add_gradient_and_stage(first, last, static_cast<float*>(panel->data) + (row - begin),
                                    panel->stride);
      } else {
        tile.add_gradient_and_stage(first, last, static_cast<double*>(panel->data) + (row - begin),
                                    panel->stride);
      }
    }
  }
}

void take_sums(double* lane_sums, Index count, double* totals) {
  for (Index j = 0; j < count; ++j) {
    totals[j] += sum_lanes(load(lane_sums + j * kMaxLanes));
    store(constant(0), lane_sums + j * kMaxLanes);
  }
}

constexpr SweepKernels kKernels{sweep, take_sums};

}  // namespace
}  // namespace talweg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace talweg::cpu {
namespace {

/// A power of two, so that tiles fill a panel exactly.
Index choose_tile_rows(const RowSource& source, Index tile_terms) {
  constexpr Index kLevelOneDoubles = 3072;
  const MatrixView& columns = source.rows.columns;
  // Stored by columns, each column is a stream of its own, which memory serves best in long runs.
  const Index least = columns.row_stride == 1 && tile_terms <= 1024 ? 128 : kTileUnit;
  const auto fitting = std::bit_floor(static_cast<std::uint64_t>(kLevelOneDoubles / tile_terms));
  const auto needed = std::bit_ceil(static_cast<std::uint64_t>(round_up(columns.rows, kTileUnit)));
  return std::min(std::clamp<Index>(static_cast<Index>(fitting), least, 256),
                  static_cast<Index>(needed));
}

}  // namespace

SweepSpace::SweepSpace(const RowSource& source)
    : tile_terms(source.linear ? std::min<Index>(source.basis.size(), 128) : source.basis.size()),
      lane_sums(3 * source.basis.size() * kMaxLanes) {
  tile_rows = choose_tile_rows(source, tile_terms);
  tile = Buffer<double>(tile_rows * tile_terms);
  scratch = Buffer<double>(tile_rows * (4 + (source.linear ? 0 : source.rows.columns.columns)));
  lane_sums.clear();
}

const SweepKernels& sweep_kernels(InstructionSet set) {
  return *TALWEG_FOR_INSTRUCTION_SET(set, kKernels);
}

}  // namespace talweg::cpu
#endif
