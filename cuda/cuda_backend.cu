// Finds a card, and says what it can do.

#include "cuda/device_arrays.cuh"
#include "talweg/backend/module.hpp"

namespace talweg::gpu {
namespace {

std::string version_text(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

int count_cards() {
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
  return count;
}

double attribute(int card, cudaDeviceAttr which) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, card), "reading the GPU's properties");
  return value;
}

/// From the card's specification, and the share of its peak that such work tends to reach.
Throughput rates_of(int card, const cudaDeviceProp& properties, int host_threads) {
  const double clock = 1e3 * attribute(card, cudaDevAttrClockRate);
  const double cycles = clock * properties.multiProcessorCount;
  const double float32_lanes = properties.major * 10 + properties.minor > 80 ? 128 : 64;
  // Workstation cards do float64 at 1/32 or 1/64 of their float32 rate.
  const double slowness = attribute(card, cudaDevAttrSingleToDoublePrecisionPerfRatio);
  const double float64_lanes = float32_lanes / slowness;
  // The A100 and the H100 have tensor cores for float64, which double the rate of its products.
  const bool tensor_cores = slowness == 2 && properties.major <= 9;
  const double bus_bytes = properties.major < 8 ? 1.1e10 : 2.2e10;  // PCIe 3, and 4.
  return {.multiply_adds = 0.5 * cycles * float64_lanes,
          .memory_bytes = 0.8 * 2e3 * attribute(card, cudaDevAttrMemoryClockRate) *
                          attribute(card, cudaDevAttrGlobalMemoryBusWidth) / 8,
          .upload_bytes = std::min(bus_bytes, 6e9 * host_threads),
          .step_seconds = (150 + 20 * kWarpSize / float64_lanes) / clock,
          .launch_seconds = 1.5e-5,
          .gram_multiply_adds = cycles * float64_lanes * (tensor_cores ? 1.2 : 0.8),
          .float32_multiply_adds = 0.5 * cycles * float32_lanes,
          .start_seconds = 0.4};
}

__global__ void mark(int* flag) { *flag = 1; }

class CudaBackend final : public Backend, public Accelerator {
 public:
  /// None of this makes a context.
  CudaBackend(int index, int threads, int multiprocessors) {
    if (const int count = count_cards(); index >= count) {
      throw BackendError("there is no GPU " + std::to_string(index) + ": the driver found " +
                         std::to_string(count) + ", numbered from 0");
    }
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, index), "reading the GPU's properties");
    device_ = properties.name;
    rates_ = rates_of(index, properties, threads);
    has_watchdog_ = attribute(index, cudaDevAttrKernelExecTimeout) != 0;
    card_.index = index;
    card_.multiprocessors = multiprocessors > 0 ? multiprocessors : properties.multiProcessorCount;
    card_.launch_limit = Index{card_.multiprocessors} << (multiprocessors > 0 ? 15 : 22);
    card_.uploader.piece_bytes = Index{card_.multiprocessors} * 65536;
    card_.uploader.host_threads = threads;
  }

  std::string name() const override { return "cuda"; }
  std::string device() const override { return device_; }
  Throughput throughput() const override { return rates_; }
  Usage usage() const override { return card_.usage; }
  Accelerator* accelerator() override { return this; }

  double free_bytes() const override {
    return card_.run([] {
      std::size_t free = 0;
      std::size_t total = 0;
      check(cudaMemGetInfo(&free, &total), "asking for the GPU's free memory");
      return static_cast<double>(free);
    });
  }

  std::unique_ptr<ResidentRows> load(const RowBlock& rows) override {
    return load_rows(card_, rows);
  }

  std::unique_ptr<ResidentQuadratic> load(const Quadratic& quadratic) override {
    return load_quadratic(card_, quadratic);
  }

  void start() override {
    if (rates_.start_seconds == 0) return;
    card_.run([&] {
      int* flag = zeroed(card_.workspace.results.hold<int>(1), 1);
      launch(mark, 1, 1, flag);
      if (download(flag, 1).front() != 1) throw BackendError("a trial kernel did not run");
    });
    rates_.start_seconds = 0;
  }

  void rest() override { card_.workspace = {}; }

  std::optional<std::vector<double>> cholesky(std::span<const double> matrix, Index size) override {
    // cuSOLVER's longest launch updates the whole matrix from a panel of some hundreds of columns.
    constexpr double kPanel = 512;
    constexpr double kMaxLaunchSeconds = 0.5;
    const auto entries = static_cast<double>(matrix.size());
    card_.workspace.matrix = {};
    if ((has_watchdog_ && entries * kPanel / 2 > kMaxLaunchSeconds * rates_.gram_multiply_adds) ||
        2 * entries * sizeof(double) > free_bytes() || !Solver::installed())
      return std::nullopt;
    return card_.run([&] {
      double* factor = card_.upload_rows(matrix, card_.workspace.matrix);
      return card_.solver.cholesky(factor, size) ? download(factor, size * size)
                                                 : std::vector<double>();
    });
  }

  void copy_to_host(void* to, const void* from, Index bytes, Index pitch, Index count,
                    void* stream) override {
    constexpr Index kMaxPitch = std::numeric_limits<int>::max();
    card_.run([&] {
      check(cudaStreamSynchronize(static_cast<cudaStream_t>(stream)), "waiting for an array");
      if (count > 1 && pitch <= kMaxPitch) {
        return check(cudaMemcpy2D(to, bytes, from, pitch, bytes, count, cudaMemcpyDefault),
                     "copying from the GPU");
      }
      for (Index k = 0; k < count; ++k) {
        check(cudaMemcpy(static_cast<char*>(to) + k * bytes,
                         static_cast<const char*>(from) + k * pitch, bytes, cudaMemcpyDefault),
              "copying from the GPU");
      }
    });
  }

  DeviceArray to_float64(const DeviceNumbers& numbers, std::optional<LabelValues> labels) override {
    return card_.run([&] { return gpu::to_float64(card_, numbers, labels); });
  }

  DevicePredictions predict(ResidentRows& rows, std::span<const LinearFunction> functions,
                            Loss loss, const PredictionForm& form) override {
    return card_.run([&] { return gpu::predict(card_, rows, functions, loss, form); });
  }

  std::vector<LabelWeight> bin_margins(ResidentRows& rows, const Point& point,
                                       double total_weight) override {
    return card_.run(
        [&] { return gpu::bin_margins(card_, margins_on_card(rows, point), total_weight); });
  }

 private:
  mutable Card card_;
  std::string device_;
  Throughput rates_;
  bool has_watchdog_;
};

}  // namespace
}  // namespace talweg::gpu

const char* talweg_module_build_id() { return TALWEG_BUILD_ID; }

int talweg_module_count_devices() { return talweg::gpu::count_cards(); }

talweg::Backend* talweg_module_create(int device, int threads, int multiprocessors) {
  return new talweg::gpu::CudaBackend(device, threads, multiprocessors);
}
