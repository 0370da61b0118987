// The fused row pass: terms, margins, loss and gradient from one read of the rows.
#include "cpu/kernels/sweep.hpp"

#include <algorithm>
#include <array>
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
#include "talweg/backend/families.inl"

#include "cpu/kernels/row_losses.inl"
#include "cpu/kernels/sum_each.inl"

#include "cpu/kernels/streams.inl"
#include "cpu/kernels/tile_terms.inl"

struct Request {
  const RowSource& source;
  LossFunction loss;
  const double* coefficients;
  SweepSpace& space;
  const Panel* panel;
  Index panel_first_row;
  double* residuals;
};

/// One tile of rows on its way through the pass.
class Tile {
 public:
  Tile(const Request& request, const TileShape& shape)
      : request_(request),
        source_(request.source),
        shape_(shape),
        margins_(request.space.by_row.data()),
        roots_(margins_ + shape.stride),
        targets_(gather_vector(source_.rows.target, 0, shape, margins_ + 2 * shape.stride)),
        row_weights_(gather_vector(source_.rows.weights, 1, shape, margins_ + 3 * shape.stride)) {
    const Real intercept = constant(
        request.coefficients != nullptr && source_.basis.intercept() ? request.coefficients[0] : 0);
    for (Index i = 0; i < shape.padded_rows; i += kLanes) store(intercept, margins_ + i);
    for (Index i = 0; i < shape.rows && !source_.rows.offsets.empty(); ++i) {
      margins_[i] += source_.rows.offsets[shape.first_row + i] * source_.basis.target_scale;
    }
  }

  template <class T>
  void read_in_place(const T* values) {
    const MatrixView& matrix = source_.rows.columns;
    const T* corner = values + shape_.first_row * matrix.row_stride;
    if (request_.space.reading == Reading::by_columns) {
      pass_over(stored(ByColumns<T>{corner, matrix.columns > 1 ? matrix.column_stride : 0}, 0,
                       matrix.columns));
    } else {
      pass_over(stored(ByRows<T>{corner, matrix.row_stride}, 0, matrix.columns));
    }
  }

  /// For any layout, and for a tile that ends raggedly.
  void read_gathered() {
    const Index columns = source_.rows.columns.columns;
    const Index most = request_.space.columns.size() / shape_.padded_rows;
    if (columns <= most) return pass_over(gathered(0, columns));
    for (Index c = 0; c < columns && request_.coefficients != nullptr; c += most) {
      gathered(c, std::min(most, columns - c)).add_margins(request_.coefficients, margins_);
    }
    apply_loss();
    for (Index c = 0; c < columns; c += most) add_sums(gathered(c, std::min(most, columns - c)));
  }

  void multiply_out() {
    const MatrixView& matrix = source_.rows.columns;
    const Panel* panel = request_.panel;
    const Index first = source_.basis.first_slope();
    // Terms that need no weighting are made where the Gram kernel will read them.
    const bool in_panel =
        panel != nullptr && panel->precision == Precision::float64 && unit_curvature();
    double* terms = in_panel ? panel_rows<double>() : request_.space.terms.data();
    const Index stride = in_panel ? panel->stride : shape_.stride;
    double* columns = request_.space.columns.data();
    if (2 * source_.basis.size() > matrix.columns) {
      gather_columns(matrix, shape_, 0, matrix.columns, columns);
    } else {  // A working set uses few of the columns.
      for (const Term& term : std::span(source_.basis.terms).subspan(first)) {
        gather_columns(matrix, shape_, term.column, 1, columns + term.column * shape_.stride);
      }
    }
    (request_.coefficients != nullptr ? make_terms<true>
                                      : make_terms<false>)(source_, shape_, columns, row_weights_,
                                                           request_.coefficients, margins_, terms,
                                                           stride);
    apply_loss();
    const Index count = source_.basis.size() - first;
    const TileTerms<ByColumns<double>, false> made{{terms + first * stride, count > 1 ? stride : 0},
                                                   shape_.padded_rows,
                                                   first,
                                                   count,
                                                   source_};
    in_panel ? made.add_gradient(margins_, request_.space.lane_sums.data()) : add_sums(made);
  }

 private:
  bool unit_curvature() const {
    return request_.loss.kind == Loss::squared && source_.rows.weights.empty();
  }

  template <class T>
  T* panel_rows() const {
    return static_cast<T*>(request_.panel->data) + (shape_.first_row - request_.panel_first_row);
  }

  template <class Reader>
  TileTerms<Reader, true> stored(Reader read, Index first_column, Index count) const {
    return {read, shape_.padded_rows, source_.basis.first_slope() + first_column, count, source_};
  }

  TileTerms<ByColumns<double>, true> gathered(Index first_column, Index count) const {
    double* tile = request_.space.columns.data();
    const TileShape tight{shape_.first_row, shape_.rows, shape_.padded_rows, shape_.padded_rows};
    gather_columns(source_.rows.columns, tight, first_column, count, tile);
    return stored(ByColumns<double>{tile, count > 1 ? tight.stride : 0}, first_column, count);
  }

  template <class Terms>
  void pass_over(const Terms& terms) {
    if (request_.coefficients != nullptr) terms.add_margins(request_.coefficients, margins_);
    apply_loss();
    add_sums(terms);
  }

  template <class Terms>
  void add_sums(const Terms& terms) {
    double* sums = request_.space.lane_sums.data();
    const Panel* panel = request_.panel;
    if (panel == nullptr) {
      terms.add_gradient(margins_, sums);
    } else if (panel->precision == Precision::float32) {
      terms.stage(margins_, roots_, sums, panel_rows<float>(), panel->stride);
    } else {
      terms.stage(margins_, roots_, sums, panel_rows<double>(), panel->stride);
    }
  }

  /// Adds to the totals, and replaces each margin by w ℓ′.
  void apply_loss() {
    for (Index i = 0; request_.residuals != nullptr && i < shape_.rows; ++i) {
      request_.residuals[shape_.first_row + i] =
          source_.reported(request_.loss.kind, margins_[i], targets_[i]);
    }
    request_.loss.kind == Loss::squared ? apply_loss<true>() : apply_loss<false>();
    if (request_.panel == nullptr) return;
    for (Index i = 0; !unit_curvature() && i < shape_.padded_rows; i += kLanes)
      store(hn::Sqrt(load(roots_ + i)), roots_ + i);
    if (!source_.basis.intercept()) return;
    request_.panel->precision == Precision::float32 ? stage_intercept<float>()
                                                    : stage_intercept<double>();
  }

  /// Squared loss has a loop of its own, in which all the sums fit in registers.
  template <bool Squared>
  void apply_loss() {
    RowLosses losses = RowLosses::of(source_, Squared ? LossFunction{} : request_.loss);
    const Tile tile = *this;  // Vector stores may alias anything whose address is known.
    for (Index i = 0; i < tile.shape_.padded_rows; i += kLanes) {
      const LossTerms terms =
          losses.add(load(tile.margins_ + i), load(tile.targets_ + i), load(tile.row_weights_ + i));
      store(terms.slope, tile.margins_ + i);
      store(terms.curvature, tile.roots_ + i);
    }
    losses.save(source_, request_.space);
  }

  template <class T>
  void stage_intercept() {
    T* to = panel_rows<T>();
    Real squares = constant(0);
    for (Index i = 0; i < shape_.padded_rows; i += kLanes) {
      const Real root = load(roots_ + i);
      squares = squares + root * root;
      store_as(root, to + i);
    }
    for (const Index kind : {1, 2}) {
      double* total = &request_.space.lane_sums[kind * source_.basis.size() * kMaxLanes];
      store(load(total) + squares, total);
    }
  }

  const Request& request_;
  const RowSource& source_;
  const TileShape shape_;
  double* const margins_;
  double* const roots_;
  const double* const targets_;
  const double* const row_weights_;
};

template <class T>
void sweep_typed(const Request& request, const T* values, Index begin, Index end) {
  const Reading reading = request.space.reading;
  if (reading == Reading::by_streams && request.panel == nullptr) {
    const auto run = [&](auto streams) {
      streams.sweep(request.loss, request.coefficients, begin, end, request.residuals);
    };
    return request.source.shifted ? run(Streams<T, true>(request.source, request.space))
                                  : run(Streams<T, false>(request.source, request.space));
  }
  const bool copies = reading == Reading::gathered || reading == Reading::multiplied;
  for (Index row = begin; row < end;) {
    const Index whole = (end - row) / kTileUnit * kTileUnit;
    const bool in_place = !copies && whole > 0;
    const TileShape shape = tile_shape(row, in_place ? row + whole : end, request.space.tile_rows);
    Tile tile(request, shape);
    if (in_place) {
      tile.read_in_place(values);
    } else {
      reading == Reading::multiplied ? tile.multiply_out() : tile.read_gathered();
    }
    row += shape.rows;
  }
}

void sweep(const RowSource& source, LossFunction loss, const double* coefficients, Index begin,
           Index end, SweepSpace& space, const Panel* panel, double* residuals) {
  const Request request{source, loss, coefficients, space, panel, begin, residuals};
  const MatrixView& matrix = source.rows.columns;
  if (matrix.precision == Precision::float32) {
    sweep_typed(request, static_cast<const float*>(matrix.data), begin, end);
  } else {
    sweep_typed(request, static_cast<const double*>(matrix.data), begin, end);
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

Reading choose_reading(const RowSource& source) {
  const MatrixView& matrix = source.rows.columns;
  if (!source.linear) return Reading::multiplied;
  if (matrix.columns == 0 || matrix.column_starts != nullptr) return Reading::gathered;
  if (matrix.row_stride == 1) return Reading::by_columns;
  if (matrix.column_stride != 1 || matrix.columns == 1) return Reading::gathered;
  return !source.narrow ? Reading::by_streams : Reading::by_rows;
}

Index choose_tile_rows(const RowSource& source, Reading reading) {
  constexpr Index kLevelOneDoubles = 4096;
  const MatrixView& matrix = source.rows.columns;
  const auto power_of_two = [](Index most) {
    return static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(most)));
  };
  // Each column is a stream of its own, which memory serves best in long runs.
  if (reading == Reading::by_columns && !source.narrow)
    return std::clamp<Index>(power_of_two(matrix.rows), 256, 1024);
  const Index least =
      reading == Reading::multiplied && source.basis.size() > 512 ? kTileUnit : 2 * kTileUnit;
  return std::clamp<Index>(power_of_two(kLevelOneDoubles / source.basis.size()), least, 256);
}

}  // namespace

SweepSpace::SweepSpace(const RowSource& source, bool with_moments)
    : reading(choose_reading(source)),
      tile_rows(std::min(choose_tile_rows(source, reading),
                         round_up(source.rows.columns.rows, kTileUnit))),
      by_row(4 * tile_rows),
      lane_sums((with_moments ? 3 : 1) * source.basis.size() * kMaxLanes) {
  constexpr Index kMostGathered = 128;
  const Index stored = source.rows.columns.columns;
  if (reading == Reading::multiplied) {
    columns = Buffer<double>(tile_rows * stored);
    terms = Buffer<double>(tile_rows * source.basis.size());
  } else {
    columns = Buffer<double>((reading == Reading::gathered ? tile_rows : kTileUnit) *
                             std::min(stored, kMostGathered));
  }
  if (source.narrow && source.linear) terms = Buffer<double>(kTileUnit * source.basis.size());
  if (reading == Reading::by_streams) by_column = Buffer<double>(2 * round_up(stored, kMaxLanes));
  if (source.narrow) {
    const Index size = source.basis.size();
    pair_sums =
        Buffer<double>(kMaxLanes * (size <= kNarrowGramTerms ? size * (size + 1) / 2 : 2 * size));
  }
  lane_sums.clear();
  pair_sums.clear();
}

const SweepKernels& sweep_kernels(InstructionSet set) {
  return *TALWEG_FOR_INSTRUCTION_SET(set, kKernels);
}

}  // namespace talweg::cpu
#endif
