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
};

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
