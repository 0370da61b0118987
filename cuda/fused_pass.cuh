#pragma once

#include "cuda/rows_view.cuh"

// The fused row pass: terms, margins, loss and gradient from one read of the rows.
//
// Each kind of pass has `sum(rows, coefficients, block, blocks, gradient)`. The whole block calls
// it, to take its share of the rows. It returns their loss, and leaves entry j of their gradient to
// the thread that BlockTeam gives j.
namespace talweg::gpu {
namespace {

/// A term's constants, where every thread of the block can read them quickly. They are read as
/// volatile, or the compiler keeps them all in registers, and fewer warps fit the card.
struct TermSlot {
  double scale;
  double offset;
  double coefficient;
};

/// Up to 256 terms. `lanes` neighbouring lanes share a row, and lane l has terms l, l + lanes, and
/// so on, so that together they read whole cache lines.
struct SharedRow {
  static constexpr int kPerLane = 8;
  static constexpr int kMostTerms = kPerLane * kWarpSize;

  static TALWEG_DEVICE int lanes(Index size) {
    int lanes = 1;
    while (Index{lanes} * kPerLane < size) lanes *= 2;
    return lanes;
  }
};

/// The terms are all the stored columns, in order.
template <class T>
struct ColumnTerms : SharedRow {
  static TALWEG_DEVICE void make(const RowsView& rows, Index row, bool counted, int lane, int lanes,
                                 const volatile TermSlot* slots, double (&terms)[kPerLane]) {
    const auto first_slope = static_cast<int>(rows.size - rows.stored.columns);
    const T* values = counted ? rows.values_of<T>(row) : nullptr;
#pragma unroll
    for (int k = 0; k < kPerLane; ++k) {
      const int j = lane + k * lanes;
      const bool stored = counted && j >= first_slope && j < rows.size;
      const double x = stored ? values[j - first_slope] : 0;
      terms[k] = mul_add(x, slots[j].scale, slots[j].offset);
    }
  }
};

/// Any terms: products, or some of the columns.
struct ProductTerms : SharedRow {
  static TALWEG_DEVICE void make(const RowsView& rows, Index row, bool counted, int lane, int lanes,
                                 const volatile TermSlot*, double (&terms)[kPerLane]) {
#pragma unroll
    for (int k = 0; k < kPerLane; ++k) {
      const int j = lane + k * lanes;
      terms[k] = counted && j < rows.size ? rows.term<double>(row, j) : 0;
    }
  }
};

/// A polynomial in one column, made in one thread's registers.
template <class T, int Terms>
struct ChainTerms {
  static constexpr int kPerLane = Terms;
  static constexpr int kMostTerms = Terms;

  static TALWEG_DEVICE int lanes(Index) { return 1; }

  static TALWEG_DEVICE void make(const RowsView& rows, Index row, bool counted, int, int,
                                 const volatile TermSlot* slots, double (&terms)[kPerLane]) {
    const double x = counted ? *rows.values_of<T>(row) : 0;
    double term = counted ? 1 : 0;
#pragma unroll
    for (int k = 0; k < kPerLane; ++k)
      terms[k] = term *= mul_add(x, slots[k].scale, slots[k].offset);
  }
};

/// Keeps each row's terms, and each thread's part of the gradient, in registers.
template <class Terms>
struct RegisterPass {
  static TALWEG_DEVICE double sum(const RowsView& rows, const double* coefficients, Index block,
                                  Index blocks, double* gradient) {
    __shared__ TermSlot shared_slots[Terms::kMostTerms];
    __shared__ double by_warp[kWarps][Terms::kMostTerms];
    const int thread = thread_in_block();
    if (thread < Terms::kMostTerms) shared_slots[thread] = slot_of(rows, coefficients, thread);
    __syncthreads();
    const volatile TermSlot* slots = shared_slots;

    const int lanes = Terms::lanes(rows.size);
    const int lane = thread % lanes;
    const int rows_at_once = kBlockSize / lanes;
    double sums[Terms::kPerLane] = {};
    double loss = 0;
    for (Index first = block * rows_at_once; first < rows.stored.rows;
         first += blocks * rows_at_once) {
      const Index row = first + thread / lanes;
      const double weight = rows.weight(row);
      double terms[Terms::kPerLane];
      Terms::make(rows, row, weight > 0, lane, lanes, slots, terms);
      double margin = 0;
#pragma unroll
      for (int k = 0; k < Terms::kPerLane; ++k)
        margin = mul_add(terms[k], slots[lane + k * lanes].coefficient, margin);
      const LossTerms result =
          rows.loss_at(row, sum_over_lanes(margin, 1, lanes), weight, lane == 0);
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
  static TALWEG_DEVICE TermSlot slot_of(const RowsView& rows, const double* coefficients, int j) {
    if (j >= rows.size) return {0, 0, 0};
    const Term term = rows.terms[j];
    if (term.column == kNone) return {0, 1, coefficients[j]};
    return {term.scale, -term.shift * term.scale, coefficients[j]};
  }
};

/// Any number of terms. A warp finds each row's margin, and then the block goes over
/// those few rows again, while they are still in cache.
struct WidePass {
  static TALWEG_DEVICE double sum(const RowsView& rows, const double* coefficients, Index block,
                                  Index blocks, double* gradient) {
    __shared__ double slopes[kWarps];
    const int warp = thread_in_block() / kWarpSize;
    const int lane = thread_in_block() % kWarpSize;
    for (Index j = BlockTeam::first(); j < rows.size; j += BlockTeam::stride()) gradient[j] = 0;
    double loss = 0;
    for (Index first = block * kWarps; first < rows.stored.rows; first += blocks * kWarps) {
      const Index row = first + warp;
      const double weight = rows.weight(row);
      double margin = 0;
      for (Index j = lane; j < rows.size && weight > 0; j += kWarpSize) {
        margin = mul_add(rows.term<double>(row, j), coefficients[j], margin);
      }
      const LossTerms result =
          rows.loss_at(row, sum_over_lanes(margin, 1, kWarpSize), weight, lane == 0);
      if (lane == 0) {
        slopes[warp] = result.slope;
        loss += result.value;
      }
      __syncthreads();
      for (Index j = BlockTeam::first(); j < rows.size; j += BlockTeam::stride()) {
        double total = 0;
        for (int k = 0; k < kWarps; ++k) {
          if (slopes[k] != 0) total = mul_add(rows.term<double>(first + k, j), slopes[k], total);
        }
        gradient[j] += total;
      }
      __syncthreads();  // All have read the slopes.
    }
    return BlockTeam::sum(loss);
  }
};

}  // namespace
}  // namespace talweg::gpu
