#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "talweg/error.hpp"
#include "talweg/matrix_view.hpp"

struct CUctx_st;  // NOLINT(readability-identifier-naming): the driver's name for a context.

// All work but the upload of rows goes to the legacy default stream, so Thrust, cuBLAS, cuSOLVER
// and the kernels here run in order.
namespace talweg::gpu {

inline constexpr int kWarpSize = 32;
inline constexpr int kBlockSize = 256;

constexpr Index divide_up(Index value, Index divisor) { return (value + divisor - 1) / divisor; }

inline void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or Thrust reports it again, from an unrelated call.
  throw BackendError(std::string(action) + ": " + cudaGetErrorString(status));
}

/// Makes a card current on this thread for as long as it lives, and then puts back what was.
class CurrentCard {
 public:
  explicit CurrentCard(int index);
  CurrentCard(const CurrentCard&) = delete;
  CurrentCard& operator=(const CurrentCard&) = delete;
  ~CurrentCard();

  cudaError_t status;

 private:
  CUctx_st* previous_ = nullptr;
  bool restores_;
};

/// On the current card. It may be freed on any thread.
std::shared_ptr<void> allocate(Index bytes);

/// Device memory that only grows, so that repeated calls allocate nothing.
class DeviceBuffer {
 public:
  DeviceBuffer() = default;
  DeviceBuffer(DeviceBuffer&&) = default;
  DeviceBuffer& operator=(DeviceBuffer&&) = default;

  /// Null for a count of 0. What it held is lost if it has to grow.
  template <class T>
  T* hold(Index count) {
    const Index bytes = count * Index{sizeof(T)};
    if (bytes > bytes_) {
      bytes_ = 0;
      memory_.reset();
      memory_ = allocate(bytes);
      bytes_ = bytes;
    }
    return count == 0 ? nullptr : static_cast<T*>(memory_.get());
  }

 private:
  std::shared_ptr<void> memory_;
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
void launch_on(cudaStream_t stream, void (*kernel)(Parameters...), Index blocks, int threads,
               std::type_identity_t<Parameters>... arguments) {
  cudaLaunchConfig_t config{};
  config.stream = stream;
  config.gridDim = dim3(static_cast<unsigned>(blocks));
  config.blockDim = dim3(static_cast<unsigned>(threads));
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

template <class... Parameters>
void launch(void (*kernel)(Parameters...), Index blocks, int threads,
            std::type_identity_t<Parameters>... arguments) {
  launch_on(nullptr, kernel, blocks, threads, arguments...);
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
