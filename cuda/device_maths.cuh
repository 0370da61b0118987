#pragma once

#include <cmath>

#include "cuda/runtime.cuh"
#include "talweg/backend/run.hpp"

// Internal linkage lets a sanitizer guard the shared arrays when the tests compile this for a CPU.
namespace talweg::gpu {
namespace {

#include "talweg/backend/scalar_maths.inl"

#include "talweg/backend/losses.inl"
#include "talweg/backend/penalties.inl"
#include "talweg/backend/step_rule.inl"

constexpr unsigned kWholeWarp = 0xffffffffU;
constexpr int kWarps = kBlockSize / kWarpSize;

TALWEG_SHARED int thread_in_block() { return static_cast<int>(threadIdx.x); }
TALWEG_SHARED Index thread_in_grid() { return Index{blockIdx.x} * blockDim.x + threadIdx.x; }

/// The sum over lanes whose numbers differ only in the bits from `low` up to but not `high`.
/// Each of them gets the same bits.
TALWEG_SHARED double sum_over_lanes(double value, int low, int high, unsigned mask = kWholeWarp) {
  for (int offset = low; offset < high; offset *= 2) value += __shfl_xor_sync(mask, value, offset);
  return value;
}

/// A block of kBlockSize threads that shares one run's weights.
struct BlockTeam {
  static TALWEG_SHARED Index first() { return threadIdx.x; }
  static TALWEG_SHARED Index stride() { return kBlockSize; }

  static TALWEG_SHARED double sum(double value) {
    __shared__ double by_warp[kWarps];
    value = sum_over_lanes(value, 1, kWarpSize);
    __syncthreads();  // The last sum has been read.
    if (threadIdx.x % kWarpSize == 0) by_warp[threadIdx.x / kWarpSize] = value;
    __syncthreads();
    double total = 0;
    for (const double part : by_warp) total += part;
    return total;
  }
};

}  // namespace
}  // namespace talweg::gpu
