#pragma once

// Included ahead of each source in cuda/, to give a host compiler what nvcc would.
#include <cuda_runtime.h>
#include <thrust/system/cpp/execution_policy.h>

#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <span>
#include <utility>

#undef __global__
#undef __device__
#undef __shared__
#undef __launch_bounds__
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): these are CUDA's names.
#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(...)

extern uint3 threadIdx;
extern uint3 blockIdx;
extern dim3 blockDim;
extern dim3 gridDim;

namespace standin {

/// Device memory can be touched while one of these lives.
struct OpenMemory {
  OpenMemory();
  OpenMemory(const OpenMemory&) : OpenMemory() {}
  OpenMemory& operator=(const OpenMemory&) = delete;
  ~OpenMemory();
};

/// Thrust's algorithms run on the host, with the memory open for as long as their policy lives.
struct ThrustPolicy : thrust::cpp::execution_policy<ThrustPolicy> {
  OpenMemory open;
};

struct ThrustSystem {
  /// Out of memory, it throws bad_alloc, as Thrust's own temporary storage does.
  static ThrustPolicy on(cudaStream_t stream);
};

/// In the launch that is running.
extern std::int64_t multiply_adds;

using WarpValues = std::array<std::uint64_t, 32>;

void barrier(int line);
/// Waits for the lanes of `mask` to come to the same line, and returns what each of them gave.
const WarpValues& meet(unsigned mask, std::uint64_t value, int line);
[[noreturn]] void fail_thread(const char* problem);

template <class T>
T shuffle(unsigned mask, T value, unsigned source, int line) {
  if ((mask >> source & 1U) == 0) fail_thread("a shuffle reads a lane outside its mask");
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  std::memcpy(&value, &meet(mask, bits, line).at(source), sizeof value);
  return value;
}

inline unsigned ballot(unsigned mask, bool vote, int line) {
  const WarpValues& votes = meet(mask, vote ? 1 : 0, line);
  unsigned bits = 0;
  for (unsigned lane = 0; lane < 32; ++lane) bits |= static_cast<unsigned>(votes.at(lane)) << lane;
  return bits & mask;
}

/// Runs `thread` once for each thread of the grid, if no argument points to host memory.
cudaError_t run_kernel(const cudaLaunchConfig_t& config,
                       std::span<const std::uintptr_t> argument_words,
                       const std::function<void()>& thread);

template <class... Parameters>
cudaError_t launch(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                   Parameters... arguments) {
  // NOLINTBEGIN(bugprone-sizeof-expression): a pointer argument's own size is meant.
  std::array<std::uintptr_t, (((sizeof(Parameters) + 7) / 8) + ... + 0)> words{};
  [[maybe_unused]] std::size_t next = 0;
  const auto append = [&](auto argument) {
#if __has_builtin(__builtin_clear_padding)
    __builtin_clear_padding(&argument);
    std::memcpy(&words.at(next), &argument, sizeof argument);
#endif
    next += (sizeof argument + 7) / 8;
  };
  // NOLINTEND(bugprone-sizeof-expression)
  (append(arguments), ...);
  return run_kernel(*config, words, [=] { kernel(arguments...); });
}

}  // namespace standin

THRUST_NAMESPACE_BEGIN
namespace cuda {
inline constexpr standin::ThrustSystem par;
}
THRUST_NAMESPACE_END

namespace talweg {
template <class T>
T fma(T a, std::type_identity_t<T> b, std::type_identity_t<T> c) {
  ++standin::multiply_adds;
  return std::fma(a, b, c);
}
}  // namespace talweg

#define cudaLaunchKernelEx standin::launch

inline unsigned long long atomicAdd(unsigned long long* total, unsigned long long part) {
  return (*total += part) - part;
}

inline void __syncthreads(int line = __builtin_LINE()) { standin::barrier(line); }
inline void __syncwarp(unsigned mask = ~0U, int line = __builtin_LINE()) {
  standin::meet(mask, 0, line);
}
inline bool __any_sync(unsigned mask, bool vote, int line = __builtin_LINE()) {
  return standin::ballot(mask, vote, line) != 0;
}
inline bool __all_sync(unsigned mask, bool vote, int line = __builtin_LINE()) {
  return standin::ballot(mask, vote, line) == mask;
}

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = 32, int line = __builtin_LINE()) {
  return standin::shuffle(mask, value, threadIdx.x % 32 / width * width + source % width, line);
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int offset, int line = __builtin_LINE()) {
  return standin::shuffle(mask, value, threadIdx.x % 32 ^ offset, line);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
