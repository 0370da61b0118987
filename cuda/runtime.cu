#include "cuda/runtime.cuh"

#include <cuda.h>

#include "cuda/libraries.hpp"

namespace talweg::gpu {
namespace {

constexpr const char* kDriver = "libcuda.so.1";

}  // namespace

// The context is put back through the driver. cudaSetDevice would make one on the caller's card,
// which is card 0 if it has chosen none.
CurrentCard::CurrentCard(int index) {
  static const auto get = TALWEG_FIND_FUNCTION(kDriver, cuCtxGetCurrent);
  restores_ = get != nullptr && get(&previous_) == CUDA_SUCCESS;
  status = cudaSetDevice(index);
}

CurrentCard::~CurrentCard() {
  static const auto set = TALWEG_FIND_FUNCTION(kDriver, cuCtxSetCurrent);
  if (restores_) set(previous_);
}

std::shared_ptr<void> allocate(Index bytes) {
  int card = 0;
  check(cudaGetDevice(&card), "allocating GPU memory");
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes), "allocating GPU memory");
  return {memory, [card](void* start) {
            const CurrentCard current(card);
            cudaFree(start);
          }};
}

}  // namespace talweg::gpu
