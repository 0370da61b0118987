// The pass over sparse rows, whose cost goes with the terms that are not zero in each.
#include "cpu/kernels/sparse.hpp"

#include <utility>

#include "cpu/kernels/dispatch.hpp"
#include "cpu/kernels/sweep.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/sparse.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace talweg::cpu::HWY_NAMESPACE {
namespace {

#include "cpu/kernels/vector_maths.inl"

#include "cpu/kernels/gather.inl"
#include "talweg/backend/losses.inl"

#include "cpu/kernels/row_losses.inl"

template <class Number>
using Entry = typename SparseSpace<Number>::Entry;

/// x × scale + offset. The product never rounds.
template <class Number>
TALWEG_SHARED Number mapped(double x, double scale, double offset) {
  if constexpr (std::is_same_v<Number, double>) {
    return x * scale + offset;
  } else {
    return scalar::two_sum(x * scale, offset);
  }
}

/// Writes a row's terms from `first` on, and returns their end.
template <class Number>
TALWEG_SHARED Entry<Number>* expand(const SparsePass<Number>& pass, Index row,
                                    Entry<Number>* first) {
  const MatrixView& matrix = pass.source.rows.columns;
  const double* values = static_cast<const double*>(matrix.data) + row * matrix.row_stride;
  const std::int32_t* places = matrix.places + row * matrix.row_stride;
  const double* scales = pass.source.scales();
  const double* offsets = pass.source.offsets();
  Entry<Number>* end = first;
  if (pass.source.basis.intercept()) *end++ = {0, Number{1}};
  const Entry<Number>* next = end;
  for (Entry<Number> parent{kNone, Number{1}};; parent = *next++) {
    for (const SparseTerms::Branch& branch : pass.terms.branches(parent.term)) {
      const std::int32_t held = places[branch.offset];
      const std::int32_t column = branch.shifted ? branch.first : held;
      const Index term = pass.terms.child(branch, column);
      if (term == kNone) continue;
      const double x = column == held ? values[branch.offset] : 0;
      *end++ = {term, parent.value * mapped<Number>(x, scales[term], offsets[term])};
    }
    if (next == end) return end;
  }
}

template <class Number>
TALWEG_SHARED Number margin_of(const SparsePass<Number>& pass, Index row,
                               std::span<const Entry<Number>> entries) {
  const RowSource& source = pass.source;
  Number margin{source.rows.offsets.empty() ? 0
                                            : source.rows.offsets[row] * source.basis.target_scale};
  if (pass.weights == nullptr) return margin;
  for (const Entry<Number>& entry : entries) margin += entry.value * pass.weights[entry.term];
  return margin;
}

template <class Number>
TALWEG_SHARED void add_row(SecondOrder order, std::span<const Entry<Number>> entries, Number slope,
                           double curvature, SparseSpace<Number>& space) {
  const Index size = std::ssize(space.gradient);
  Number* gradient = space.gradient.data();
  Number* second = space.second.data();
  for (const Entry<Number>& entry : entries) {
    gradient[entry.term] += entry.value * slope;
    if (order == SecondOrder::none) continue;
    const Number weighted = entry.value * curvature;
    if (order == SecondOrder::moments) {
      second[entry.term] += weighted;
      second[size + entry.term] += weighted * entry.value;
      continue;
    }
    Number* column = second + entry.term * size;
    for (const Entry<Number>* other = entries.data(); other <= &entry; ++other)
      column[other->term] += weighted * other->value;
  }
}

void sweep(const SparsePass<double>& pass, Index begin, Index end, SparseSpace<double>& space) {
  const RowSource& source = pass.source;
  RowLosses losses = RowLosses::of(source, pass.loss);
  std::span<const Entry<double>> entries[kTileUnit];
  double scratch[4][kTileUnit] = {};
  double* const margins = scratch[0];
  double* const curvatures = scratch[1];
  for (Index first = begin; first < end; first += kTileUnit) {
    const TileShape shape = tile_shape(first, end, kTileUnit);
    const double* targets = gather_vector(source.rows.target, 0, shape, scratch[2]);
    const double* row_weights = gather_vector(source.rows.weights, 1, shape, scratch[3]);
    Entry<double>* next = space.entries.data();
    for (Index i = 0; i < shape.rows; ++i) {
      Entry<double>* const start = std::exchange(next, expand(pass, first + i, next));
      entries[i] = {start, next};
      margins[i] = margin_of(pass, first + i, entries[i]);
      if (pass.residuals != nullptr)
        pass.residuals[first + i] = source.reported(pass.loss.kind, margins[i], targets[i]);
    }
    for (Index i = 0; i < kTileUnit; i += kLanes) {
      const LossTerms terms =
          losses.add(load(margins + i), load(targets + i), load(row_weights + i));
      store(terms.slope, margins + i);
      store(terms.curvature, curvatures + i);
    }
    for (Index i = 0; i < shape.rows; ++i) {
      if (row_weights[i] > 0) add_row(pass.second, entries[i], margins[i], curvatures[i], space);
    }
  }
  space.totals += losses.totals();
}

void extended_sweep(const SparsePass<DoubleDouble>& pass, Index begin, Index end,
                    SparseSpace<DoubleDouble>& space) {
  const RowSource& source = pass.source;
  for (Index row = begin; row < end; ++row) {
    const std::span<const Entry<DoubleDouble>> entries(space.entries.data(),
                                                       expand(pass, row, space.entries.data()));
    const auto target =
        mapped<DoubleDouble>(source.rows.target.empty() ? 0 : source.rows.target[row],
                             source.basis.target_scale, source.target_offset());
    const DoubleDouble residual = margin_of(pass, row, entries) - target;
    if (pass.residuals != nullptr) pass.residuals[row] = residual.hi;
    const double weight = source.rows.weight(row);
    if (weight == 0) continue;
    const DoubleDouble slope = residual * weight;
    space.totals += {weight, slope.hi * residual.hi / 2, std::abs(slope.hi), weight * target.hi,
                     weight * target.hi * target.hi};
    add_row(pass.second, entries, slope, weight, space);
  }
}

constexpr SparseKernels kKernels{sweep, extended_sweep};

}  // namespace
}  // namespace talweg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace talweg::cpu {

const SparseKernels& sparse_kernels(InstructionSet set) {
  return *TALWEG_FOR_INSTRUCTION_SET(set, kKernels);
}

}  // namespace talweg::cpu
#endif
