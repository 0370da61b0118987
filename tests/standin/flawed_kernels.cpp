#include "tests/standin/flawed_kernels.hpp"

#include "cuda/runtime.cuh"
#include "tests/standin/control.hpp"

namespace standin {
namespace {

constexpr unsigned kThreads = 64;

__global__ void pass_on(Flaw flaw, const unsigned* given, unsigned* received) {
  __shared__ unsigned slots[kThreads];
  slots[threadIdx.x] = given[threadIdx.x];
  if (flaw != Flaw::missing_barrier && (flaw != Flaw::divergent_barrier || threadIdx.x > 0))
    __syncthreads();
  received[threadIdx.x] = slots[threadIdx.x / 2];
  if (flaw == Flaw::divergent_shuffle && threadIdx.x % 2 == 0) __shfl_xor_sync(~0U, 1.0, 2);
}

}  // namespace

std::string run_flawed(Flaw flaw) {
  using namespace talweg::gpu;
  static unsigned stamp = 0;  // So that what an earlier run left in shared memory is wrong.
  const std::vector<unsigned> values(kThreads, ++stamp);
  try {
    std::array<DeviceBuffer, 2> buffers;
    auto* given = buffers[0].hold<unsigned>(kThreads);
    auto* received = buffers[1].hold<unsigned>(kThreads);
    void* memory = nullptr;
    check(cudaMallocHost(&memory, sizeof(unsigned) * kThreads), "");
    const auto release = [](void* start) {
      cudaStreamSynchronize(nullptr);
      cudaFreeHost(start);
    };
    const std::unique_ptr<unsigned, decltype(release)> pinned(static_cast<unsigned*>(memory));
    std::ranges::copy(values, pinned.get());
    check(cudaMemcpyAsync(
              given, pinned.get(), sizeof(unsigned) * kThreads,
              flaw == Flaw::wrong_direction ? cudaMemcpyDeviceToHost : cudaMemcpyHostToDevice,
              static_cast<cudaStream_t>(flaw == Flaw::missing_wait ? standin_make_stream()
                                                                   : nullptr)),
          "");
    if (flaw == Flaw::reused_buffer) *pinned = 0;
    talweg::gpu::launch(pass_on, 1, kThreads, flaw,
                        flaw == Flaw::host_pointer ? values.data() : given, received);
    return download(received, kThreads) == values ? "" : "wrong answer";
  } catch (const talweg::BackendError& error) {
    return error.what();
  }
}

}  // namespace standin
