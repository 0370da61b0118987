// Cards, their contexts and launches, with the runtime's documented rules enforced.
#include <cuda.h>
#include <cusolverDn.h>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "cuda/libraries.hpp"
#include "tests/standin/device.hpp"
#include "tests/standin/prelude.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): CUDA's name.
struct CUctx_st {};

namespace standin {
namespace {

constexpr std::size_t kCapacity = std::size_t{80} << 30U;

int from_environment(const char* name, int otherwise) {
  const char* number = std::getenv(name);
  return number == nullptr ? otherwise : std::stoi(number);
}

std::recursive_mutex mutex;
std::string last_misuse;
// NOLINTNEXTLINE(bugprone-throwing-static-initialization): a bad setting should end the run.
int cards = from_environment("TALWEG_STANDIN_CARDS", 1);
Model model;
std::array<CUctx_st, 8> card_contexts;
unsigned made_contexts = 0;
thread_local int current = -1;
std::int64_t longest_launch = 0;

cudaError_t run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& thread) {
  const OpenMemory open;
  gridDim = config.gridDim;
  blockDim = config.blockDim;
  multiply_adds = 0;
  for (unsigned k = 0; k < gridDim.x; ++k) {
    blockIdx = {device.order == Order::forward ? k : gridDim.x - 1 - k, 0, 0};
    const std::string problem = run_block(blockDim.x, device.order, thread);
    if (!problem.empty()) return misuse(problem);
  }
  longest_launch = std::max(longest_launch, multiply_adds);
  return cudaSuccess;
}

CUresult get_context(CUcontext* context) {
  *context = current < 0 ? nullptr : &card_contexts.at(current);
  return CUDA_SUCCESS;
}

CUresult set_context(CUcontext context) {
  current = context == nullptr ? -1 : static_cast<int>(context - card_contexts.data());
  return CUDA_SUCCESS;
}

}  // namespace

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): a bad setting should end the run.
Device device{.fault = static_cast<Fault>(from_environment("TALWEG_STANDIN_FAULT", 0)),
              .capacity = kCapacity};
std::int64_t multiply_adds = 0;

Lock::Lock() : guard_(mutex) {}

bool strikes(Fault fault) { return device.fault == fault && device.spared-- <= 0; }
cudaError_t sticky_error() { return device.lost ? cudaErrorDevicesUnavailable : cudaSuccess; }
void set_order(Order order) { device.order = order; }
void set_capacity(std::size_t bytes) { device.capacity = bytes; }
int live_resources() { return device.resources; }
Counts counts() { return device.counts; }
std::int64_t take_longest_launch() { return std::exchange(longest_launch, 0); }
unsigned contexts() { return made_contexts; }
int current_card() { return current; }

void set_cards(int count, const Model& card_model) {
  cards = count;
  model = card_model;
  made_contexts = 0;
  current = -1;
}

void make_current(int card) {
  const Lock lock;
  made_contexts |= 1U << card;
  current = card;
}

int enter_card() {
  if (current < 0) make_current(0);
  return current;
}

cudaError_t misuse(const std::string& problem) {
  last_misuse = problem;
  return cudaErrorAssert;
}

void inject(Fault fault, int spared) {
  device.fault = fault;
  device.spared = spared;
  device.capacity = kCapacity;
  device.lost = false;
}

ThrustPolicy ThrustSystem::on(cudaStream_t) {
  const Lock lock;
  enter_card();
  if (strikes(Fault::out_of_memory)) throw std::bad_alloc();
  return {};
}

cudaError_t run_kernel(const cudaLaunchConfig_t& config,
                       std::span<const std::uintptr_t> argument_words,
                       const std::function<void()>& thread) {
  const Lock lock;
  enter_card();
  if (device.lost) return sticky_error();
  if (strikes(Fault::failed_launch)) return cudaErrorLaunchOutOfResources;
  device.lost = strikes(Fault::lost_device);
  if (device.lost) return cudaSuccess;  // As on a card, only a later call shows it.
  if (config.gridDim.x == 0 || config.gridDim.x >> 31U != 0 || config.blockDim.x == 0 ||
      config.blockDim.x > 1024) {
    return cudaErrorInvalidConfiguration;
  }
  if (std::ranges::any_of(argument_words, is_foreign_address))
    return misuse("a kernel was given a host pointer, or another card's");
  return enqueue(config.stream, [=] { return run_grid(config, thread); });
}

}  // namespace standin

using namespace standin;

void* talweg::gpu::find_function(const std::string& library, const char* name) {
  const auto address = [](auto* function) { return reinterpret_cast<void*>(function); };
  const std::map<std::string, void*> functions{
      {"cuCtxGetCurrent", address(get_context)},
      {"cuCtxSetCurrent", address(set_context)},
      {"cusolverDnCreate", address(cusolverDnCreate)},
      {"cusolverDnDestroy", address(cusolverDnDestroy)},
      {"cusolverDnDpotrf_bufferSize", address(cusolverDnDpotrf_bufferSize)},
      {"cusolverDnDpotrf", address(cusolverDnDpotrf)}};
  return library.contains("cusolver") && device.fault == Fault::no_cusolver ? nullptr
                                                                            : functions.at(name);
}

std::int64_t standin_bytes_downloaded() { return device.counts.bytes_downloaded; }
void standin_inject(int fault) { inject(static_cast<Fault>(fault)); }

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
cudaError_t cudaGetDeviceCount(int* count) {
  if (device.fault == Fault::no_driver || device.fault == Fault::old_driver)
    return cudaErrorInsufficientDriver;
  if (device.fault == Fault::no_gpu) return cudaErrorNoDevice;
  *count = cards;
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = device.fault == Fault::no_driver    ? 0
             : device.fault == Fault::old_driver ? 11040
                                                 : CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int card) {
  *properties = {};
  std::ranges::copy(model.name + (cards > 1 ? ", card " + std::to_string(card) : ""),
                    properties->name);
  properties->major = model.capability / 10;
  properties->minor = model.capability % 10;
  properties->multiProcessorCount = model.multiprocessors;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  const std::map<cudaDeviceAttr, int> values{
      {cudaDevAttrClockRate, 1000 * model.megahertz},
      {cudaDevAttrMemoryClockRate, 1000 * model.memory_megahertz},
      {cudaDevAttrGlobalMemoryBusWidth, model.bus_bits},
      {cudaDevAttrSingleToDoublePrecisionPerfRatio, model.float64_slowness},
      {cudaDevAttrKernelExecTimeout, model.float64_slowness > 2 ? 1 : 0}};
  *value = values.at(attribute);
  return cudaSuccess;
}

const char* cudaGetErrorString(cudaError_t error) {
  if (error == cudaErrorAssert) return last_misuse.c_str();
  if (error == cudaErrorMemoryAllocation) return "out of memory";
  return error == cudaErrorDevicesUnavailable ? "the device is unavailable" : "the launch failed";
}

cudaError_t cudaSetDevice(int index) {
  if (index < 0 || index >= cards) return cudaErrorInvalidDevice;
  if (device.fault == Fault::no_context) return cudaErrorDevicesUnavailable;
  make_current(index);
  return sticky_error();
}

cudaError_t cudaGetDevice(int* index) {
  *index = std::max(current, 0);
  return cudaSuccess;
}

cudaError_t cudaGetLastError() { return sticky_error(); }
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
