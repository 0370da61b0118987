#pragma once

#include "cuda/runtime.cuh"
#include "talweg/backend/run.hpp"

namespace talweg::gpu {

/// Runs in device memory, as kernels see them. Each run has `size` entries of each vector.
struct BatchView {
  Index runs;
  Index size;
  const StepRule* rules;
  RunProgress* progress;
  double* weights;
  double* gradients;
  const double* l1;
  const double* lp;
};

/// Holds runs on the device for a burst.
class Batch {
 public:
  BatchView load(std::span<const Run> runs);

  /// Waits for the burst. The runs change only if all of it succeeded.
  void save(std::span<Run> runs);

 private:
  DeviceVector<StepRule> rules_;
  DeviceVector<RunProgress> progress_;
  DeviceVector<double> weights_;
  DeviceVector<double> gradients_;
  DeviceVector<double> l1_;
  DeviceVector<double> lp_;
};

}  // namespace talweg::gpu
