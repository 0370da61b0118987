#pragma once

#include <cmath>

#include "cuda/runtime.cuh"
#include "talweg/backend/run.hpp"

// Internal linkage lets a sanitizer guard the shared arrays when the tests compile this for a CPU.
namespace talweg::gpu {
namespace {

// The operations of the shared maths, on one thread's double.
using Real = double;
TALWEG_SHARED Real constant(double value) { return value; }
TALWEG_SHARED Real load(const double* from) { return *from; }
TALWEG_SHARED void store(Real value, double* to) { *to = value; }
TALWEG_SHARED Real mul_add(Real a, Real b, Real c) { return fma(a, b, c); }
TALWEG_SHARED Real select(bool mask, Real yes, Real no) { return mask ? yes : no; }
TALWEG_SHARED bool any(bool mask) { return mask; }
TALWEG_SHARED Real magnitude(Real a) { return fabs(a); }
TALWEG_SHARED Real with_sign(Real size, Real sign) { return copysign(size, sign); }
TALWEG_SHARED Real larger(Real a, Real b) { return fmax(a, b); }
TALWEG_SHARED Real smaller(Real a, Real b) { return fmin(a, b); }
TALWEG_SHARED Real exponential(Real a) { return exp(a); }
TALWEG_SHARED Real logarithm(Real a) { return log(a); }
TALWEG_SHARED Real log_one_plus(Real a) { return log1p(a); }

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
