#pragma once

#include <cuda_runtime.h>
#include <thrust/device_malloc_allocator.h>
#include <thrust/device_vector.h>
#include <thrust/system_error.h>

#include <memory>
#include <span>
#include <string>
#include <type_traits>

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

class Blas;

struct Card {
  int index = 0;
  int multiprocessors = 0;
  std::shared_ptr<Blas> blas = nullptr;

  /// Calls `work` with this card current on the calling thread. Any fault is a BackendError.
  template <class Work>
  auto run(Work work) const {
    check(cudaSetDevice(index), "selecting the GPU");
    try {
      return work();
    } catch (const thrust::system_error& error) {
      throw BackendError(error.what());
    }
  }
};

/// Unlike Thrust's own, it reports a lack of memory as the backend's fault, and it does not end
/// the program when freeing fails on a lost device.
template <class T>
struct DeviceAllocator : thrust::device_malloc_allocator<T> {
  template <class U>
  struct rebind {  // NOLINT(readability-identifier-naming): the allocator protocol's name.
    using other = DeviceAllocator<U>;  // NOLINT(readability-identifier-naming)
  };

  thrust::device_ptr<T> allocate(std::size_t count) {
    void* memory = nullptr;
    check(cudaMalloc(&memory, count * sizeof(T)), "allocating GPU memory");
    return thrust::device_ptr<T>(static_cast<T*>(memory));
  }

  void deallocate(thrust::device_ptr<T> memory, std::size_t) noexcept { cudaFree(memory.get()); }
};

template <class T>
using DeviceVector = thrust::device_vector<T, DeviceAllocator<T>>;

/// Null if the vector is empty.
template <class T>
T* address(DeviceVector<T>& vector) {
  return vector.empty() ? nullptr : thrust::raw_pointer_cast(vector.data());
}

template <class T>
void upload(const std::vector<T>& from, DeviceVector<T>& to) {
  to.resize(from.size());
  if (from.empty()) return;
  check(cudaMemcpy(address(to), from.data(), from.size() * sizeof(T), cudaMemcpyHostToDevice),
        "copying to the GPU");
}

/// Waits for all earlier work, and so reports its faults.
template <class T>
std::vector<T> download(DeviceVector<T>& from) {
  std::vector<T> to(from.size());
  check(cudaMemcpy(to.data(), address(from), to.size() * sizeof(T), cudaMemcpyDeviceToHost),
        "copying from the GPU");
  return to;
}

template <class... Parameters>
void launch(void (*kernel)(Parameters...), Index blocks, int threads,
            std::type_identity_t<Parameters>... arguments) {
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(blocks));
  config.blockDim = dim3(static_cast<unsigned>(threads));
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

}  // namespace talweg::gpu
