#pragma once

#include "cuda/device_maths.cuh"
#include "cuda/run_batch.cuh"

namespace talweg::gpu {
namespace {

/// Takes up to `steps` steps of the run that has this block's number. The whole block calls it.
///
/// `evaluate(run, gradient, rule)` returns the loss. It must leave entry j of the gradient to the
/// thread that BlockTeam gives j, which is the only one to read it.
template <class Evaluate>
TALWEG_DEVICE void step_in_block(const BatchView& batch, Index steps, Evaluate evaluate) {
  const Index first = Index{blockIdx.x} * batch.size;
  double* gradient = batch.gradients + first;
  const RunView run{batch.coefficients + first, gradient, batch.l1 + first, batch.lp + first,
                    batch.size};
  const StepRule rule = batch.rules[blockIdx.x];
  RunProgress progress = batch.progress[blockIdx.x];
  for (Index count = 0; count < steps && progress.state == RunState::running; ++count) {
    const double loss = evaluate(run, gradient, rule);
    __syncthreads();  // All have read the old coefficients.
    take_step(BlockTeam{}, rule, run, loss, progress);
    __syncthreads();  // All have written the new.
  }
  __syncthreads();  // All have read the old progress, even if no step was taken.
  if (threadIdx.x == 0) batch.progress[blockIdx.x] = progress;
}

}  // namespace
}  // namespace talweg::gpu
