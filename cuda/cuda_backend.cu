
#include "cuda/residents.cuh"
#include "talweg/backend/module.hpp"

namespace talweg::gpu {
namespace {

std::string version_text(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

void require_card(int index) {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) {  // Also the answer when there is no driver at all.
    int driver = 0;
    cudaDriverGetVersion(&driver);
    if (driver == 0) throw BackendError("no NVIDIA driver is installed");
    throw BackendError("the NVIDIA driver is too old: it supports CUDA " + version_text(driver) +
                       ", and this build needs " + std::to_string(CUDART_VERSION / 1000));
  }
  if (status == cudaErrorNoDevice) throw BackendError("the NVIDIA driver found no GPU");
  check(status, "looking for GPUs");
  if (index >= count) {
    throw BackendError("there is no GPU " + std::to_string(index) + ": the driver found " +
                       std::to_string(count) + ", numbered from 0");
  }
}

__global__ void mark(int* flag) { *flag = 1; }

class CudaBackend final : public Backend {
 public:
  CudaBackend(int index, int threads, int multiprocessors) {
    card_.host_threads = threads;
    card_.index = index;
    require_card(index);
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, index), "reading the GPU's properties");
    card_.multiprocessors = multiprocessors > 0 ? multiprocessors : properties.multiProcessorCount;
    device_ = properties.name;

    const double clock = 1e3 * attribute(cudaDevAttrClockRate);
    // Workstation cards do float64 at 1/32 or 1/64 of their float32 rate.
    const double float32_lanes = properties.major * 10 + properties.minor > 80 ? 128 : 64;
    const double float64_lanes =
        float32_lanes / attribute(cudaDevAttrSingleToDoublePrecisionPerfRatio);
    rates_ = {.multiply_adds = 0.5 * clock * float64_lanes * properties.multiProcessorCount,
              .memory_bytes = 0.8 * 2e3 * attribute(cudaDevAttrMemoryClockRate) *
                              attribute(cudaDevAttrGlobalMemoryBusWidth) / 8,
              .upload_bytes = 8e9,
              .step_seconds = (150 + 20 * kWarpSize / float64_lanes) / clock,
              .launch_seconds = 1.5e-5};

    // A card that this build has no code for fails here, and not in the middle of a fit.
    card_.run([&] {
      int* flag = zeroed(card_.workspace.results.hold<int>(1), 1);
      launch(mark, 1, 1, flag);
      if (download(flag, 1).front() != 1) throw BackendError("a trial kernel did not run");
    });
  }

  std::string name() const override { return "cuda"; }
  std::string device() const override { return device_; }
  Throughput throughput() const override { return rates_; }

  double free_bytes() const override {
    return card_.run([] {
      std::size_t free = 0;
      std::size_t total = 0;
      check(cudaMemGetInfo(&free, &total), "asking for the GPU's free memory");
      return static_cast<double>(free);
    });
  }

  Usage usage() const override { return card_.usage; }

  std::unique_ptr<ResidentRows> load(const RowBlock& rows) override {
    return load_rows(card_, rows);
  }

  std::unique_ptr<ResidentQuadratic> load(const Quadratic& quadratic) override {
    return load_quadratic(card_, quadratic);
  }

 private:
  double attribute(cudaDeviceAttr which) const {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, which, card_.index), "reading the GPU's properties");
    return value;
  }

  Card card_;

  std::string device_;
  Throughput rates_;
};

}  // namespace
}  // namespace talweg::gpu

const char* talweg_module_build_id() { return TALWEG_BUILD_ID; }

talweg::Backend* talweg_module_create(int device, int threads, int multiprocessors) {
  return new talweg::gpu::CudaBackend(device, threads, multiprocessors);
}
