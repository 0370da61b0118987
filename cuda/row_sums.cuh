#pragma once

#include "cuda/device_maths.cuh"
#include "talweg/backend/rows.hpp"

// The fused row pass: terms, margins, loss and gradient from one read of the rows.
//
// Each kind of pass has `sum(rows, weights, block, blocks, gradient)`. The whole block calls it, to
// take its share of the rows. It returns their loss, and leaves entry j of their gradient to the
// thread that BlockTeam gives j.
namespace talweg::gpu {
namespace {

struct RowsView {
  const void* values;  ///< By rows.
  Index rows;
  Index columns;
  const double* target;       ///< Null for all zero.
  const double* row_weights;  ///< Null for all one.
  const double* offsets;      ///< Null for all zero.
  const Term* terms;
  Index size;
  double target_shift;
  double target_scale;
  LossFunction loss;

  /// Rows past the end have weight 0.
  TALWEG_SHARED double weight(Index row) const {
    return row >= rows ? 0 : row_weights == nullptr ? 1 : row_weights[row];
  }

  TALWEG_SHARED LossTerms loss_at(Index row, double margin, double weight) const {
    const double raw = target == nullptr || row >= rows ? 0 : target[row];
    if (offsets != nullptr && row < rows) margin = mul_add(offsets[row], target_scale, margin);
    return weighted_loss(loss, margin, mul_add(raw, target_scale, -target_shift * target_scale),
                         weight);
  }

  /// The factor that a term adds to its parent.
  template <class T>
  TALWEG_SHARED double factor(Index row, const Term& term) const {
    if (term.column == kNone) return 1;
    return mul_add(static_cast<const T*>(values)[row * columns + term.column], term.scale,
                   -term.shift * term.scale);
  }
};

/// A term's constants, where every thread of the block can read them quickly. They are read as
/// volatile, or the compiler keeps them all in registers, and fewer warps fit the card.
struct TermSlot {
  double scale;
  double offset;
  double weight;
};

/// Up to 256 linear terms. `lanes` neighbouring lanes share a row, and lane l has terms l,
/// l + lanes, and so on, so that together they read whole cache lines.
template <class T>
struct ColumnTerms {
  static constexpr int kPerLane = 8;
  static constexpr int kMostTerms = kPerLane * kWarpSize;

  static TALWEG_SHARED int lanes(Index size) {
    int lanes = 1;
    while (Index{lanes} * kPerLane < size) lanes *= 2;
    return lanes;
  }

  static TALWEG_SHARED void make(const RowsView& rows, Index row, bool counted, int lane, int lanes,
                                 const volatile TermSlot* slots, double (&terms)[kPerLane]) {
    const auto first_slope = static_cast<int>(rows.size - rows.columns);
#pragma unroll
    for (int k = 0; k < kPerLane; ++k) {
      const int j = lane + k * lanes;
      const bool stored = counted && j >= first_slope && j < rows.size;
      const double x =
          stored ? static_cast<const T*>(rows.values)[row * rows.columns + (j - first_slope)] : 0;
      terms[k] = mul_add(x, slots[j].scale, slots[j].offset);
    }
  }
};

/// A polynomial in one column, made in one thread's registers.
template <class T, int Terms>
struct ChainTerms {
  static constexpr int kPerLane = Terms;
  static constexpr int kMostTerms = Terms;

  static TALWEG_SHARED int lanes(Index) { return 1; }

  static TALWEG_SHARED void make(const RowsView& rows, Index row, bool counted, int, int,
                                 const volatile TermSlot* slots, double (&terms)[kPerLane]) {
    const double x = counted ? static_cast<const T*>(rows.values)[row * rows.columns] : 0;
    double term = counted ? 1 : 0;
#pragma unroll
    for (int k = 0; k < kPerLane; ++k)
      terms[k] = term *= mul_add(x, slots[k].scale, slots[k].offset);
  }
};

/// Keeps each row's terms, and each thread's part of the gradient, in registers.
template <class Terms>
struct RegisterPass {
  static TALWEG_SHARED double sum(const RowsView& rows, const double* weights, Index block,
                                  Index blocks, double* gradient) {
    __shared__ TermSlot shared_slots[Terms::kMostTerms];
    __shared__ double by_warp[kWarps][Terms::kMostTerms];
    const int thread = thread_in_block();
    if (thread < Terms::kMostTerms) shared_slots[thread] = slot_of(rows, weights, thread);
    __syncthreads();
    const volatile TermSlot* slots = shared_slots;

    const int lanes = Terms::lanes(rows.size);
    const int lane = thread % lanes;
    const int rows_at_once = kBlockSize / lanes;
    double sums[Terms::kPerLane] = {};
    double loss = 0;
    for (Index first = block * rows_at_once; first < rows.rows; first += blocks * rows_at_once) {
      const Index row = first + thread / lanes;
      const double weight = rows.weight(row);
      double terms[Terms::kPerLane];
      Terms::make(rows, row, weight > 0, lane, lanes, slots, terms);
      double margin = 0;
#pragma unroll
      for (int k = 0; k < Terms::kPerLane; ++k)
        margin = mul_add(terms[k], slots[lane + k * lanes].weight, margin);
      const LossTerms result = rows.loss_at(row, sum_over_lanes(margin, 1, lanes), weight);
      loss += lane == 0 ? result.value : 0;
#pragma unroll
      for (int k = 0; k < Terms::kPerLane; ++k) sums[k] = mul_add(terms[k], result.slope, sums[k]);
    }

#pragma unroll
    for (int k = 0; k < Terms::kPerLane; ++k) {
      const double total = sum_over_lanes(sums[k], lanes, kWarpSize);
      if (thread % kWarpSize < lanes) by_warp[thread / kWarpSize][lane + k * lanes] = total;
    }
    loss = BlockTeam::sum(loss);  // Its barriers also publish by_warp.
    if (thread < rows.size) {
      double total = 0;
      for (const auto& warp : by_warp) total += warp[thread];
      gradient[thread] = total;
    }
    return loss;
  }

 private:
  static TALWEG_SHARED TermSlot slot_of(const RowsView& rows, const double* weights, int j) {
    if (j >= rows.size) return {0, 0, 0};
    const Term term = rows.terms[j];
    if (term.column == kNone) return {0, 1, weights[j]};
    return {term.scale, -term.shift * term.scale, weights[j]};
  }
};

/// Any number of stored columns. A warp finds each row's margin, and then the block goes over
/// those few rows again, while they are still in cache.
template <class T>
struct WidePass {
  static TALWEG_SHARED double sum(const RowsView& rows, const double* weights, Index block,
                                  Index blocks, double* gradient) {
    __shared__ double slopes[kWarps];
    const int warp = thread_in_block() / kWarpSize;
    const int lane = thread_in_block() % kWarpSize;
    for (Index j = BlockTeam::first(); j < rows.size; j += BlockTeam::stride()) gradient[j] = 0;
    double loss = 0;
    for (Index first = block * kWarps; first < rows.rows; first += blocks * kWarps) {
      const Index row = first + warp;
      const double weight = rows.weight(row);
      double margin = 0;
      for (Index j = lane; j < rows.size && weight > 0; j += kWarpSize) {
        margin = mul_add(rows.factor<T>(row, rows.terms[j]), weights[j], margin);
      }
      const LossTerms result = rows.loss_at(row, sum_over_lanes(margin, 1, kWarpSize), weight);
      if (lane == 0) {
        slopes[warp] = result.slope;
        loss += result.value;
      }
      __syncthreads();
      for (Index j = BlockTeam::first(); j < rows.size; j += BlockTeam::stride()) {
        const Term term = rows.terms[j];
        double total = 0;
        for (int k = 0; k < kWarps && first + k < rows.rows; ++k)
          total = mul_add(rows.factor<T>(first + k, term), slopes[k], total);
        gradient[j] += total;
      }
      __syncthreads();  // All have read the slopes.
    }
    return BlockTeam::sum(loss);
  }
};

}  // namespace
}  // namespace talweg::gpu
