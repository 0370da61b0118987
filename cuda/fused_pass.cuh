#pragma once

#include "cuda/rows_view.cuh"

// The fused row pass: terms, margins, loss and gradient from one read of the rows.
//
// Each kind of pass has `sum(rows, share, coefficients, gradient)`. The whole block calls it. It
// returns the loss of its share of the rows, and leaves entry j of their gradient to the thread
// that BlockTeam gives j.
namespace talweg::gpu {
namespace {

/// The rows from `first` on are dealt among the blocks.
struct Share {
  Index first = 0;
  Index block = 0;
  Index blocks = 1;
};

/// Room for each row's √(w ℓ″) φ, from a share's first row on, for cuBLAS to multiply.
struct WeightedTerms {
  void* values = nullptr;
  bool single = false;
  Index stride = 0;
};

/// A term's constants, where every thread of the block can read them quickly. They are read as
/// volatile, or the compiler keeps them all in registers, and fewer warps fit the card.
struct TermSlot {
  double scale;
  double offset;
  double coefficient;
};

/// Up to 256 terms. `lanes` neighbouring lanes share `Rows` rows at a time, and lane l has terms l,
/// l + lanes, and so on, so that together they read whole cache lines. With more rows, more loads
/// are in flight, and fewer lanes repeat a row's loss, which is dear on a card with slow float64.
template <int Rows>
struct SharedRows {
  static constexpr int kRows = Rows;
  static constexpr int kPerLane = 8;
  static constexpr int kMostTerms = kPerLane * kWarpSize;

  static TALWEG_DEVICE int lanes(Index size) {
    int lanes = Rows;
    while (Index{lanes} * kPerLane < size) lanes *= 2;
    return lanes;
  }
};

/// The terms are all the stored columns, in order.
template <class T, int Rows>
struct ColumnTerms : SharedRows<Rows> {
  static constexpr int kPerLane = SharedRows<Rows>::kPerLane;

  static TALWEG_DEVICE void make(const RowsView& rows, Index first_row, int lane, int lanes,
                                 const volatile TermSlot* slots, double (&terms)[Rows][kPerLane]) {
    const auto first_slope = static_cast<int>(rows.size - rows.stored.columns);
    T loaded[Rows][kPerLane];
#pragma unroll
    for (int r = 0; r < Rows; ++r) {
      const bool counted = rows.weight(first_row + r) > 0;
      const T* values = counted ? rows.values_of<T>(first_row + r) : nullptr;
#pragma unroll
      for (int k = 0; k < kPerLane; ++k) {
        const int j = lane + k * lanes;
        const bool stored = counted && j >= first_slope && j < rows.size;
        loaded[r][k] = stored ? values[(j - first_slope) * rows.stored.column_stride] : 0;
      }
    }
#pragma unroll
    for (int k = 0; k < kPerLane; ++k) {
      const double scale = slots[lane + k * lanes].scale;
      const double offset = slots[lane + k * lanes].offset;
#pragma unroll
      for (int r = 0; r < Rows; ++r) terms[r][k] = mul_add(loaded[r][k], scale, offset);
    }
  }
};

/// Any terms: products, or some of the columns.
struct ProductTerms : SharedRows<1> {
  static TALWEG_DEVICE void make(const RowsView& rows, Index row, int lane, int lanes,
                                 const volatile TermSlot*, double (&terms)[1][kPerLane]) {
    const bool counted = rows.weight(row) > 0;
#pragma unroll
    for (int k = 0; k < kPerLane; ++k) {
      const int j = lane + k * lanes;
      terms[0][k] = counted && j < rows.size ? rows.term<double>(row, j) : 0;
    }
  }
};

/// A polynomial in one column, made in one thread's registers.
template <class T, int Terms>
struct ChainTerms {
  static constexpr int kRows = 1;
  static constexpr int kPerLane = Terms;
  static constexpr int kMostTerms = Terms;

  static TALWEG_DEVICE int lanes(Index) { return 1; }

  static TALWEG_DEVICE void make(const RowsView& rows, Index row, int, int,
                                 const volatile TermSlot* slots, double (&terms)[1][kPerLane]) {
    const bool counted = rows.weight(row) > 0;
    const double x = counted ? *rows.values_of<T>(row) : 0;
    double term = counted ? 1 : 0;
#pragma unroll
    for (int k = 0; k < kPerLane; ++k)
      terms[0][k] = term *= mul_add(x, slots[k].scale, slots[k].offset);
  }
};

/// Keeps each row's terms, and each thread's part of the gradient, in registers. With `Moments`,
/// the gradient is followed by Σ w ℓ″ φ and Σ w ℓ″ φ², and the pass fills any `weighted` terms.
template <class Terms, bool Moments = false, bool CanonicalOnly = false>
struct RegisterPass {
  static constexpr int kRows = Terms::kRows;
  static constexpr int kPerLane = Terms::kPerLane;
  /// On a multiprocessor at once. Left alone, the compiler takes just too many registers for two.
  static constexpr int kMinBlocks =
      kPerLane <= 8 && !Moments && (kRows == 1 || CanonicalOnly) ? 2 : 1;

  static TALWEG_DEVICE double sum(const RowsView& rows, Share share, const double* coefficients,
                                  double* gradient, WeightedTerms weighted = {}) {
    __shared__ TermSlot shared_slots[Terms::kMostTerms];
    const int thread = thread_in_block();
    if (thread < Terms::kMostTerms) shared_slots[thread] = slot_of(rows, coefficients, thread);
    __syncthreads();
    const volatile TermSlot* slots = shared_slots;

    const int lanes = Terms::lanes(rows.size);
    const int lane = thread % lanes;
    const int rows_at_once = kBlockSize / lanes * kRows;
    double sums[Moments ? 3 : 1][kPerLane] = {};
    double loss = 0;
    for (Index first = share.first + share.block * rows_at_once; first < rows.stored.rows;
         first += share.blocks * rows_at_once) {
      const Index row = first + Index{thread / lanes} * kRows;
      const RowsView::Observation own = rows.observation(row + lane % kRows);
      double terms[kRows][kPerLane];
      Terms::make(rows, row, lane, lanes, slots, terms);
      const LossTerms result = rows.template loss_at<CanonicalOnly>(
          own, own_margin(terms, slots, lane, lanes), lane < kRows);
      loss += lane < kRows ? result.value : 0;
      [[maybe_unused]] const double own_root =
          !Moments || result.curvature == 1 ? 1 : sqrt(result.curvature);
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        const double slope = of_row(r, result.slope);
#pragma unroll
        for (int k = 0; k < kPerLane; ++k) sums[0][k] = mul_add(terms[r][k], slope, sums[0][k]);
        if constexpr (Moments) {
          const double root = of_row(r, own_root);
          const bool kept = weighted.values != nullptr && row + r < rows.stored.rows;
#pragma unroll
          for (int k = 0; k < kPerLane; ++k) {
            const double term = terms[r][k] * root;
            sums[1][k] = mul_add(term, root, sums[1][k]);
            sums[2][k] = mul_add(term, term, sums[2][k]);
            const int j = lane + k * lanes;
            if (kept && j < rows.size) keep(weighted, row + r - share.first, j, term);
          }
        }
      }
    }
#pragma unroll
    for (int part = 0; part < (Moments ? 3 : 1); ++part)
      add_over_block(sums[part], lanes, rows.size, gradient + part * rows.size);
    return BlockTeam::sum(loss);
  }

 private:
  static TALWEG_DEVICE TermSlot slot_of(const RowsView& rows, const double* coefficients, int j) {
    if (j >= rows.size) return {0, 0, 0};
    const Term term = rows.terms[j];
    if (term.column == kNone) return {0, 1, coefficients[j]};
    return {term.scale, -term.shift * term.scale, coefficients[j]};
  }

  /// That of row `lane % kRows`. Each exchange halves the rows of which a lane has a part.
  static TALWEG_DEVICE double own_margin(const double (&terms)[kRows][kPerLane],
                                         const volatile TermSlot* slots, int lane, int lanes) {
    double parts[kRows] = {};
#pragma unroll
    for (int k = 0; k < kPerLane; ++k) {
      const double coefficient = slots[lane + k * lanes].coefficient;
#pragma unroll
      for (int r = 0; r < kRows; ++r) parts[r] = mul_add(terms[r][k], coefficient, parts[r]);
    }
#pragma unroll
    for (int half = kRows / 2; half > 0; half /= 2) {
      const bool upper = (lane & half) != 0;
#pragma unroll
      for (int r = 0; r < kRows / 2; ++r) {
        if (r >= half) continue;
        const double low = parts[r];
        const double high = parts[r + half];
        parts[r] = (upper ? high : low) + __shfl_xor_sync(kWholeWarp, upper ? low : high, half);
      }
    }
    return sum_over_lanes(parts[0], kRows, lanes);
  }

  /// From the lane whose own row that is.
  static TALWEG_DEVICE double of_row(int r, double own) {
    return kRows == 1 ? own : __shfl_sync(kWholeWarp, own, r, kRows);
  }

  static TALWEG_DEVICE void keep(const WeightedTerms& weighted, Index row, int j, double term) {
    if (weighted.single) {
      static_cast<float*>(weighted.values)[row * weighted.stride + j] = static_cast<float>(term);
    } else {
      static_cast<double*>(weighted.values)[row * weighted.stride + j] = term;
    }
  }

  static TALWEG_DEVICE void add_over_block(const double (&sums)[kPerLane], int lanes, Index size,
                                           double* totals) {
    __shared__ double by_warp[kWarps][Terms::kMostTerms];
    const int thread = thread_in_block();
    if (Moments) __syncthreads();  // The last part has been read.
#pragma unroll
    for (int k = 0; k < kPerLane; ++k) {
      const double total = sum_over_lanes(sums[k], lanes, kWarpSize);
      if (thread % kWarpSize < lanes)
        by_warp[thread / kWarpSize][thread % lanes + k * lanes] = total;
    }
    __syncthreads();
    if (thread >= size) return;
    double total = 0;
    for (const auto& warp : by_warp) total += warp[thread];
    totals[thread] = total;
  }
};

/// Any number of terms. A warp finds each row's margin, and then the block goes over
/// those few rows again, while they are still in cache.
struct WidePass {
  static constexpr int kMinBlocks = 1;

  static TALWEG_DEVICE double sum(const RowsView& rows, Share share, const double* coefficients,
                                  double* gradient) {
    __shared__ double slopes[kWarps];
    const int warp = thread_in_block() / kWarpSize;
    const int lane = thread_in_block() % kWarpSize;
    for (Index j = BlockTeam::first(); j < rows.size; j += BlockTeam::stride()) gradient[j] = 0;
    double loss = 0;
    for (Index first = share.first + share.block * kWarps; first < rows.stored.rows;
         first += share.blocks * kWarps) {
      const Index row = first + warp;
      const RowsView::Observation seen = rows.observation(row);
      double margin = 0;
      for (Index j = lane; j < rows.size && seen.weight > 0; j += kWarpSize) {
        margin = mul_add(rows.term<double>(row, j), coefficients[j], margin);
      }
      const LossTerms result = rows.loss_at(seen, sum_over_lanes(margin, 1, kWarpSize), lane == 0);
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
