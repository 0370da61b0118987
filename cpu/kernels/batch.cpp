// The work on each row of each fit of a batch, and whole fits of small groups.
#include "cpu/kernels/batch.hpp"

#include "cpu/kernels/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/batch.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace talweg::cpu::HWY_NAMESPACE {
namespace {

#include "cpu/kernels/vector_maths.inl"

TALWEG_SHARED Real square_root(Real a) { return hn::Sqrt(a); }

#include "cpu/kernels/gather.inl"
#include "talweg/backend/families.inl"
#include "talweg/backend/penalties.inl"
#include "talweg/backend/slots.inl"
#include "talweg/backend/small_fit.inl"
#include "talweg/backend/softmax.inl"

/// The rows' weights in one fit: the tile's own, or else in `room`.
const double* weights_in(const BatchFit& fit, const BatchTile& tile, double* HWY_RESTRICT room) {
  const std::uint64_t resample = fit.resample;
  const int left_out = fit.left_out;
  const Index rows = tile.rows;
  if (resample != 0) {
    for (Index i = 0; i < rows; ++i)
      room[i] = tile.weights[i] * resample_count(resample, tile.key_low[i], tile.key_high[i]);
  } else if (left_out != kNone) {
    for (Index i = 0; i < rows; i += kLanes) {
      const Real fold = hn::PromoteTo(kTag, hn::LoadU(hn::Rebind<int, Lanes>(), tile.folds + i));
      store(select(fold == constant(left_out), constant(0), load(tile.weights + i)), room + i);
    }
  } else {
    return tile.weights;
  }
  return room;
}

Affine target_map(const Batch& batch, const BatchFit& fit) {
  const double scale = batch.basis.target_scale;
  return Affine::of(scale,
                    -scale * (fit.target == kNone ? batch.basis.target_shift : fit.target_shift));
}

/// Without totals, the compiler drops the loss's value, which is half of the work.
template <Loss Kind, bool WithTotals>
void slopes_of(LossFunction loss, Affine map, Index rows, const double* targets,
               const double* weights, double* margins, RowTotals& totals) {
  loss.kind = Kind;
  Real sums[5] = {};
  for (Index i = 0; i < rows; i += kLanes) {
    const Real weight = load(weights + i);
    const Real target = select(weight > constant(0), map(load(targets + i)), constant(0));
    const LossTerms terms = weighted_loss(loss, load(margins + i), target, weight);
    store(terms.slope, margins + i);
    if constexpr (WithTotals) {
      sums[0] = sums[0] + weight;
      sums[1] = sums[1] + terms.value;
      sums[2] = sums[2] + magnitude(terms.slope);
      sums[3] = mul_add(weight, target, sums[3]);
      sums[4] = mul_add(weight * target, target, sums[4]);
    }
  }
  if constexpr (WithTotals) {
    totals += {sum_lanes(sums[0]), sum_lanes(sums[1]), sum_lanes(sums[2]), sum_lanes(sums[3]),
               sum_lanes(sums[4])};
  }
}

void slopes(const Batch& batch, const BatchFit& fit, const BatchTile& tile, const double* target,
            double* margins, RowTotals& totals) {
  double room[kBatchRows];
  const double* weights = weights_in(fit, tile, room);
#define TALWEG_SLOPES(name, Struct, unused)                                                        \
  case Loss::name:                                                                                 \
    return (batch.with_totals ? slopes_of<Loss::name, true>                                        \
                              : slopes_of<Loss::name, false>)(batch.loss, target_map(batch, fit),  \
                                                              tile.rows, target, weights, margins, \
                                                              totals);
  switch (batch.loss.kind) { TALWEG_FAMILIES(TALWEG_SLOPES, 0) }
#undef TALWEG_SLOPES
}

BatchScore score(const Batch& batch, const BatchFit& fit, const BatchTile& tile,
                 const double* target, const double* margins, const double* unit_leverages) {
  double room[kBatchRows];
  const double* weights = weights_in(fit, tile, room);
  if (batch.loss.kind != Loss::squared) {
    BatchScore total;
    for (Index i = 0; i < tile.rows; ++i)
      total.score += Score::of(batch.loss, {i, margins[i], target[i], weights[i]});
    return total;
  }
  const Affine map = target_map(batch, fit);
  Real sums[3] = {};
  Real max_leverage = constant(0);
  for (Index i = 0; i < tile.rows; i += kLanes) {
    const Real weight = load(weights + i);
    Real residual = load(margins + i) - map(load(target + i));
    if (unit_leverages != nullptr) {
      const Real leverage = weight * load(unit_leverages + i);
      max_leverage = larger(max_leverage, leverage);
      residual = residual / (constant(1) - leverage);
    }
    const Real deviance = select(weight > constant(0), residual * residual, constant(0));
    sums[0] = sums[0] + weight;
    sums[1] = mul_add(weight, deviance, sums[1]);
    sums[2] = mul_add(weight * deviance, deviance, sums[2]);
  }
  return {{sum_lanes(sums[0]), sum_lanes(sums[1]), sum_lanes(sums[2])},
          hn::GetLane(hn::MaxOfLanes(kTag, max_leverage))};
}

void gather(const MatrixView& matrix, Index first_column, Index count, double* tile) {
  gather_columns(matrix, tile_shape(0, matrix.rows, kBatchRows), first_column, count, tile);
}

void stage(const RowSource& source, const BatchTile& tile, double* terms, Index stride) {
  const MatrixView& matrix = source.rows.columns;
  const Index first = source.basis.first_slope();
  const Index rows = tile.rows;
  gather_columns(matrix, tile_shape(0, matrix.rows, stride), 0, matrix.columns,
                 terms + first * stride);
  std::fill_n(terms, first * rows, 1.0);
  for (Index j = first; j < source.basis.size(); ++j) {
    const Affine map = Affine::of(source.scales()[j], source.offsets()[j]);
    double* column = terms + j * stride;
    for (Index i = 0; i < rows; i += kLanes)
      store(select(load(tile.weights + i) > constant(0), map(load(column + i)), constant(0)),
            column + i);
  }
}

/// A group in each lane. Each row has its terms, and then its weight, target and offset.
struct LaneRows {
  const double* values;
  Index size;
  Index count;

  TALWEG_SHARED Real term(Index row, Index j) const {
    return load(values + (row * (size + 3) + j) * kLanes);
  }
  TALWEG_SHARED Real weight(Index row) const { return term(row, size); }
  TALWEG_SHARED Real target(Index row) const { return term(row, size + 1); }
  TALWEG_SHARED Real offset(Index row) const { return term(row, size + 2); }
};

/// Fills one lane, which is all zeros.
void fill_lane(const RowBlock& rows, const SmallFits& fits, GroupRows group, double* lane) {
  const Index size = fits.problem.size;
  const Index stride = (size + 3) * kLanes;
  const auto fill = [&](Index j, auto value) {
    for (Index i = 0; i < group.count; ++i)
      lane[i * stride + j * kLanes] =
          value(fits.rows.empty() ? group.first + i : fits.rows[group.first + i]);
  };
  for (Index j = 0; j < size; ++j) {
    const Term& term = fits.terms.terms[j];
    term.column == kNone
        ? fill(j, [](Index) { return 1.0; })
        : rows.columns.visit_column(term.column, [&](auto value) { fill(j, value); });
    for (Index i = 0; i < group.count && term.parent != kNone; ++i)
      lane[i * stride + j * kLanes] *= lane[i * stride + term.parent * kLanes];
  }
  fill(size, [&](Index row) { return rows.weight(row); });
  fill(size + 1, [&](Index row) { return rows.target[row]; });
  if (!rows.offsets.empty()) fill(size + 2, [&](Index row) { return rows.offsets[row]; });
}

void fit_groups(const RowBlock& rows, const SmallFits& fits, double* answers) {
  const SmallProblem& problem = fits.problem;
  const Index row_size = (problem.size + 3) * kLanes;
  const Buffer<double> slots(problem.slots() * kLanes);
  const Buffer<double> values(std::ranges::max(fits.groups, {}, &GroupRows::count).count *
                              row_size);
  for (Index first = 0; first < std::ssize(fits.groups); first += kLanes) {
    const auto groups =
        fits.groups.subspan(first, std::min(kLanes, std::ssize(fits.groups) - first));
    const Index count = std::ranges::max(groups, {}, &GroupRows::count).count;
    std::fill_n(values.data(), count * row_size, 0.0);
    for (Index lane = 0; lane < std::ssize(groups); ++lane)
      fill_lane(rows, fits, groups[lane], values.data() + lane);
    const LaneRows lanes{values.data(), problem.size, count};
    SmallFit(problem, lanes, {slots.data(), kLanes}).run();
    for (Index lane = 0; lane < std::ssize(groups); ++lane) {
      for (Index k = 0; k < problem.answer_size(); ++k) *answers++ = slots[k * kLanes + lane];
    }
  }
}

LabelTotals label_rows(LabelAsk ask, const LabelTile& tile) {
  const Real zero = constant(0);
  Real sums[5] = {};
  Real open = zero;
  Real closed = zero;
  for (Index i = 0; i < tile.rows; i += kLanes) {
    const LabelTerms terms = label_row(ask, {tile.margins + i, tile.margin_stride},
                                       {tile.probabilities + i, tile.probability_stride},
                                       tile.labels, load(tile.target + i), load(tile.weights + i));
    const Real weight = load(tile.weights + i) * terms.counted;
    const auto used = weight > zero;
    const Real deviance = select(used, terms.deviance, zero);
    sums[0] = sums[0] + weight;
    sums[1] = mul_add(weight, deviance, sums[1]);
    sums[2] = mul_add(weight * deviance, deviance, sums[2]);
    sums[3] = mul_add(weight, terms.correct, sums[3]);
    sums[4] = mul_add(weight, select(used, terms.absolute, zero), sums[4]);
    open = larger(open, select(used, terms.open, zero));
    closed = larger(closed, select(used, terms.closed, zero));
  }
  return {{sum_lanes(sums[0]), sum_lanes(sums[1]), sum_lanes(sums[2]), sum_lanes(sums[3])},
          sum_lanes(sums[4]),
          {hn::GetLane(hn::MaxOfLanes(kTag, open)), hn::GetLane(hn::MaxOfLanes(kTag, closed))}};
}

constexpr BatchKernels kKernels{slopes, score, gather, stage, fit_groups, label_rows};

}  // namespace
}  // namespace talweg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace talweg::cpu {

const BatchKernels& batch_kernels(InstructionSet set) {
  return *TALWEG_FOR_INSTRUCTION_SET(set, kKernels);
}

}  // namespace talweg::cpu
#endif
