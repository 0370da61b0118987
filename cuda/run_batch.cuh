#pragma once

#include "cuda/card.cuh"
#include "talweg/backend/run.hpp"

namespace talweg::gpu {

/// Runs in device memory, as kernels see them. Each run has `size` entries of each vector.
struct BatchView {
  Index runs;
  Index size;
  const StepRule* rules;
  RunProgress* progress;
  double* coefficients;
  double* gradients;
  const double* l1;
  const double* lp;

  BatchView slice(Index first, Index count) const {
    const Index at = first * size;
    return {count,          size,    rules + first, progress + first, coefficients + at,
            gradients + at, l1 + at, lp + at};
  }
};

/// Calls enqueue(some runs, some steps) until all have taken `steps`, keeping each call within the
/// card's limit for a launch. One step of one run counts as `work` toward it.
template <class Enqueue>
void in_short_launches(const Card& card, const BatchView& batch, Index steps, Index work,
                       Enqueue enqueue) {
  constexpr Index kMaxSteps = 16384;  // However small, each waits for the last.
  const Index runs_at_once = std::clamp<Index>(card.launch_limit / work, 1, batch.runs);
  const Index steps_at_once = std::clamp<Index>(
      card.launch_limit / work / std::max<Index>(runs_at_once, card.multiprocessors), 1, kMaxSteps);
  for (Index first = 0; first < batch.runs; first += runs_at_once) {
    const BatchView some = batch.slice(first, std::min(runs_at_once, batch.runs - first));
    for (Index taken = 0; taken < steps; taken += steps_at_once)
      enqueue(some, std::min(steps_at_once, steps - taken));
  }
}

/// Holds runs on the device for a burst.
class RunBatch {
 public:
  BatchView load(Card& card, std::span<const Run> runs);
  /// Waits for a burst of that many steps, and returns how many the runs took in all. They change
  /// only if all of it succeeded.
  Index save(std::span<Run> runs, Index steps) const;

 private:
  BatchView view_{};
  DeviceBuffer rules_;
  DeviceBuffer progress_;
  DeviceBuffer coefficients_;
  DeviceBuffer gradients_;
  DeviceBuffer l1_;
  DeviceBuffer lp_;
};

}  // namespace talweg::gpu
