#pragma once

#include "cuda/block_steps.cuh"
#include "cuda/row_sums.cuh"

namespace talweg::gpu {
namespace {

/// Each block writes its share of the gradient, and of the loss. Skipped if `progress` has stopped.
template <class Pass>
__global__ void __launch_bounds__(kBlockSize, 1)
    sum_rows(RowsView rows, const double* weights, const RunProgress* progress, double* gradients,
             double* losses) {
  if (progress != nullptr && progress->state != RunState::running) return;
  const double loss =
      Pass::sum(rows, weights, blockIdx.x, gridDim.x, gradients + Index{blockIdx.x} * rows.size);
  if (threadIdx.x == 0) losses[blockIdx.x] = loss;
}

/// A whole burst of one run in each block.
template <class Pass>
__global__ void __launch_bounds__(kBlockSize, 1)
    burst_over_rows(RowsView rows, BatchView batch, Index steps) {
  step_in_block(batch, steps, [&](const RunView& run, double* gradient, const StepRule&) {
    return Pass::sum(rows, run.weights, 0, 1, gradient);
  });
}

/// One step, once the gradients and `losses` hold each run's sums.
__global__ void __launch_bounds__(kBlockSize, 1)
    step_after_sums(BatchView batch, const double* losses) {
  step_in_block(batch, 1,
                [&](const RunView&, double*, const StepRule&) { return losses[blockIdx.x]; });
}

/// totals[j] = the sum of entry j of each part, by one warp and in a fixed order.
__global__ void __launch_bounds__(kBlockSize, 1)
    add_parts(const double* parts, Index count, Index size, double* totals) {
  const Index j = thread_in_grid() / kWarpSize;
  if (j >= size) return;
  double total = 0;
  for (Index part = threadIdx.x % kWarpSize; part < count; part += kWarpSize)
    total += parts[part * size + j];
  total = sum_over_lanes(total, 1, kWarpSize);
  if (threadIdx.x % kWarpSize == 0) totals[j] = total;
}

struct TermMatrix {
  double* values;
  Index rows;
  Index row_stride;
  Index term_stride;
};

/// Writes the terms of the rows from `first` on, a row to a thread. Rows of weight 0, and rows
/// past the end, are zero. If `weights` are given, each row is multiplied by √(w ℓ″) at them.
template <class T>
__global__ void __launch_bounds__(kBlockSize, 1)
    write_terms(RowsView rows, Index first, const double* weights, TermMatrix out) {
  if (thread_in_grid() >= out.rows) return;
  const Index row = first + thread_in_grid();
  double* terms = out.values + thread_in_grid() * out.row_stride;
  const double weight = rows.weight(row);
  double margin = 0;
  for (Index j = 0; j < rows.size; ++j) {
    const Term term = rows.terms[j];
    const double parent = term.parent == kNone ? 1 : terms[term.parent * out.term_stride];
    const double value = weight > 0 ? parent * rows.factor<T>(row, term) : 0;
    terms[j * out.term_stride] = value;
    if (weights != nullptr) margin = mul_add(value, weights[j], margin);
  }
  if (weights == nullptr) return;
  const double root = sqrt(rows.loss_at(row, margin, weight).curvature);
  for (Index j = 0; j < rows.size && root != 1; ++j) terms[j * out.term_stride] *= root;
}

}  // namespace
}  // namespace talweg::gpu
