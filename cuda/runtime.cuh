#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "talweg/error.hpp"
#include "talweg/matrix_view.hpp"

// All work goes to the default stream, so Thrust, cuBLAS and the kernels here run in order.
namespace talweg::gpu {

inline constexpr int kWarpSize = 32;
inline constexpr int kBlockSize = 256;

constexpr Index divide_up(Index value, Index divisor) { return (value + divisor - 1) / divisor; }

inline void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or Thrust reports it again, from an unrelated call.
  throw BackendError(std::string(action) + ": " + cudaGetErrorString(status));
}

/// Device memory that only grows, so that repeated calls allocate nothing.
class DeviceBuffer {
 public:
  /// Null for a count of 0. What it held is lost if it has to grow.
  template <class T>
  T* hold(Index count) {
    const Index bytes = count * Index{sizeof(T)};
    if (bytes > bytes_) {
      bytes_ = 0;
      memory_.reset();
      void* memory = nullptr;
      check(cudaMalloc(&memory, bytes), "allocating GPU memory");
      memory_.reset(memory);
      bytes_ = bytes;
    }
    return count == 0 ? nullptr : static_cast<T*>(memory_.get());
  }

 private:
  struct Free {
    void operator()(void* memory) const { cudaFree(memory); }
  };

  std::unique_ptr<void, Free> memory_;
  Index bytes_ = 0;
};

/// Waits for all earlier work, and so reports its faults.
template <class T>
std::vector<T> download(const T* from, Index count) {
  std::vector<T> to(count);
  if (count > 0)
    check(cudaMemcpy(to.data(), from, count * sizeof(T), cudaMemcpyDeviceToHost),
          "copying from the GPU");
  return to;
}

template <class T>
T* zeroed(T* values, Index count) {
  check(cudaMemsetAsync(values, 0, count * sizeof(T)), "clearing GPU memory");
  return values;
}

template <class... Parameters>
void launch(void (*kernel)(Parameters...), Index blocks, int threads,
            std::type_identity_t<Parameters>... arguments) {
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(blocks));
  config.blockDim = dim3(static_cast<unsigned>(threads));
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

/// For a kernel whose threads share nothing, and do nothing from number `count` on.
template <class... Parameters>
void launch_each(void (*kernel)(Parameters...), Index count,
                 std::type_identity_t<Parameters>... arguments) {
  if (count == 0) return;
  launch(kernel, divide_up(count, kBlockSize), static_cast<int>(std::min<Index>(count, kBlockSize)),
         arguments...);
}

}  // namespace talweg::gpu
