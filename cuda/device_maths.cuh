#pragma once

#include <cmath>

#include "cuda/runtime.cuh"
#include "talweg/backend/run.hpp"
#include "talweg/backend/scalar_maths.hpp"

#define TALWEG_DEVICE __device__ __forceinline__

// Internal linkage lets a sanitizer guard the shared arrays when the tests compile this for a CPU.
namespace talweg::gpu {
namespace {

using namespace scalar;

#include "talweg/backend/step_rule.inl"

constexpr unsigned kWholeWarp = 0xffffffffU;
constexpr int kWarps = kBlockSize / kWarpSize;

TALWEG_DEVICE int thread_in_block() { return static_cast<int>(threadIdx.x); }
TALWEG_DEVICE Index thread_in_grid() { return Index{blockIdx.x} * blockDim.x + threadIdx.x; }

/// The sum over lanes whose numbers differ only in the bits from `low` up to but not `high`.
/// Each of them gets the same bits.
TALWEG_DEVICE double sum_over_lanes(double value, int low, int high, unsigned mask = kWholeWarp) {
  for (int offset = low; offset < high; offset *= 2) value += __shfl_xor_sync(mask, value, offset);
  return value;
}

/// A block of kBlockSize threads that shares one run's coefficients.
struct BlockTeam {
  static TALWEG_DEVICE Index first() { return threadIdx.x; }
  static TALWEG_DEVICE Index stride() { return kBlockSize; }

  static TALWEG_DEVICE double sum(double value) {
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
