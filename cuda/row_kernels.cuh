#pragma once

#include "cuda/block_steps.cuh"
#include "cuda/fused_pass.cuh"

namespace talweg::gpu {
namespace {

/// Each block writes its share of the gradient from row `first` on, and then of the loss. Skipped
/// if `progress` has stopped.
template <class Pass>
__global__ void __launch_bounds__(kBlockSize, Pass::kMinBlocks)
    sum_rows(RowsView rows, Index first, const double* coefficients, const RunProgress* progress,
             double* parts) {
  if (progress != nullptr && progress->state != RunState::running) return;
  double* own = parts + Index{blockIdx.x} * (rows.size + 1);
  const double loss = Pass::sum(rows, {first, blockIdx.x, gridDim.x}, coefficients, own);
  if (threadIdx.x == 0) own[rows.size] = loss;
}

/// Each block writes its share of the gradient and of the two moments.
template <class T>
__global__ void __launch_bounds__(kBlockSize, 1)
    sum_rows_and_moments(RowsView rows, Index first, const double* coefficients,
                         WeightedTerms weighted, double* parts) {
  RegisterPass<ColumnTerms<T, 4>, true>::sum(rows, {first, blockIdx.x, gridDim.x}, coefficients,
                                             parts + Index{blockIdx.x} * 3 * rows.size, weighted);
}

/// A whole burst of one run in each block.
template <class Pass>
__global__ void __launch_bounds__(kBlockSize, 1)
    burst_over_rows(RowsView rows, BatchView batch, Index steps) {
  step_in_block(batch, steps, [&](const RunView& run, double* gradient, const StepRule&) {
    return Pass::sum(rows, {}, run.coefficients, gradient);
  });
}

/// One step, once the gradients and `losses` hold each run's sums.
__global__ void __launch_bounds__(kBlockSize, 1)
    step_after_sums(BatchView batch, const double* losses) {
  step_in_block(batch, 1,
                [&](const RunView&, double*, const StepRule&) { return losses[blockIdx.x]; });
}

/// Where the sums over blocks go: the first `count` to `totals`, and any one more to `last`.
struct PartTotals {
  double* totals;
  Index count;
  double* last = nullptr;
};

/// Sums entry j of each part, by one warp and in a fixed order. It overwrites the total, or `adds`
/// to it.
__global__ void __launch_bounds__(kBlockSize, 1)
    add_parts(const double* parts, Index count, Index size, PartTotals to, bool adds) {
  const Index j = thread_in_grid() / kWarpSize;
  if (j >= size) return;
  double total = 0;
  for (Index part = threadIdx.x % kWarpSize; part < count; part += kWarpSize)
    total += parts[part * size + j];
  total = sum_over_lanes(total, 1, kWarpSize);
  double* place = j < to.count ? to.totals + j : to.last;
  if (threadIdx.x % kWarpSize == 0 && place != nullptr) *place = adds ? *place + total : total;
}

inline void enqueue_sum(const double* parts, Index count, Index size, PartTotals to, bool adds) {
  launch(add_parts, divide_up(size, kWarps), kBlockSize, parts, count, size, to, adds);
}

/// Turns each row's sum of terms times coefficients into its margin, and leaves w ℓ′ in its place.
__global__ void __launch_bounds__(kBlockSize, 1)
    finish_extended_margins(RowsView rows, DoubleDouble* sums) {
  const Index row = thread_in_grid();
  if (row >= rows.stored.rows) return;
  const DoubleDouble margin = sums[row] + to_extended(rows.offset(row));
  DoubleDouble slope = margin - rows.target<DoubleDouble>(row);
  rows.margins[row] = rows.loss.kind == Loss::squared ? slope.hi : margin.hi;
  if (rows.loss.kind != Loss::squared)
    slope = to_extended(weighted_loss(rows.loss, margin.hi, rows.target(row), 1).slope);
  sums[row] = slope * rows.weight(row);
}

__global__ void __launch_bounds__(kBlockSize, 1)
    write_curvatures(RowsView rows, double* curvatures) {
  if (thread_in_grid() >= rows.stored.rows) return;
  const Row row = rows.row(thread_in_grid());
  curvatures[row.index] = weighted_loss(rows.loss, row.margin, row.target, row.weight).curvature;
}

/// Whole numbers add to the same total in any order.
__global__ void __launch_bounds__(kBlockSize, 1)
    count_digits(RowsView rows, RadixDigit digit, std::uint64_t* counts) {
  const Index row = thread_in_grid();
  if (row >= rows.stored.rows) return;
  const std::uint64_t bin = digit.bin(rows.margins[row]);
  if (bin < digit.bins())
    atomicAdd(reinterpret_cast<unsigned long long*>(counts + bin), digit.count(rows.weight(row)));
}

/// ResidentRows::gather.
__global__ void __launch_bounds__(kBlockSize, 1)
    gather_values(RowsView rows, const Index* picked, const Index* columns, Index width,
                  Index count, double* values) {
  const Index at = thread_in_grid();
  if (at >= count) return;
  const Index row = picked[at / (width + 1)];
  const Index k = at % (width + 1);
  values[at] = k < width ? rows.value(row, columns[k]) : rows.weight(row);
}

}  // namespace
}  // namespace talweg::gpu
