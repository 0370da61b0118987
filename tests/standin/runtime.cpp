// The calls of the CUDA runtime that the backend makes, with their documented rules enforced.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <vector>

#include "tests/standin/device.hpp"
#include "tests/standin/prelude.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): CUDA's name.
struct CUevent_st {
  std::size_t copies = 0;  ///< How many asynchronous copies were queued before it.
};

namespace standin {
namespace {

using Lock = std::lock_guard<std::recursive_mutex>;
using Allocations = std::map<const char*, std::size_t>;

struct PendingCopy {
  std::size_t number;
  const char* source;
  std::vector<char> bytes;
};

Fault fault_from_environment() {
  const char* number = std::getenv("TALWEG_STANDIN_FAULT");
  return number == nullptr ? Fault::none : static_cast<Fault>(std::stoi(number));
}

constexpr std::size_t kCapacity = std::size_t{80} << 30U;

struct Device {
  Order order = Order::forward;
  std::size_t capacity = kCapacity;
  Fault fault = fault_from_environment();
  int spared = 0;
  bool lost = false;
  std::string problem;
  Allocations memory;
  Allocations pinned;
  std::vector<PendingCopy> pending;
  std::size_t copies = 0;
  int resources = 0;
  double wrong_place = 0;
  Counts counts;
} device;

bool within(const Allocations& allocations, const void* start, std::size_t bytes) {
  const auto* first = static_cast<const char*>(start);
  auto after = allocations.upper_bound(first);
  if (after == allocations.begin()) return false;
  --after;
  return static_cast<std::size_t>(first - after->first) + bytes <= after->second;
}

bool is_host_address(std::uintptr_t word) {
  const auto page = static_cast<std::uintptr_t>(sysconf(_SC_PAGE_SIZE));
  unsigned char resident = 0;
  // NOLINTBEGIN(performance-no-int-to-ptr): any word may be a pointer.
  return word >> 32U != 0 && !within(device.memory, reinterpret_cast<void*>(word), 0) &&
         mincore(reinterpret_cast<void*>(word / page * page), 1, &resident) == 0;
  // NOLINTEND(performance-no-int-to-ptr)
}

std::size_t free_bytes() {
  std::size_t bytes = device.capacity;
  for (const auto& [start, size] : device.memory) bytes -= size;
  return bytes;
}

cudaError_t allocate(Allocations& allocations, void** result, std::size_t bytes) {
  const Lock lock(device_mutex());
  if (device.lost) return sticky_error();
  if (strikes(Fault::out_of_memory)) return cudaErrorMemoryAllocation;
  if (&allocations == &device.memory && bytes > free_bytes()) return cudaErrorMemoryAllocation;
  if (posix_memalign(result, 256, bytes) != 0) return cudaErrorMemoryAllocation;
  std::memset(*result, 0xff, bytes);  // NaN, to show a read of what was never written.
  allocations[static_cast<char*>(*result)] = bytes;
  ++device.resources;
  ++device.counts.allocations;
  return cudaSuccess;
}

cudaError_t release(Allocations& allocations, void* start) {
  const Lock lock(device_mutex());
  if (allocations.erase(static_cast<char*>(start)) == 0)
    return misuse("freeing what was not allocated");
  std::free(start);
  --device.resources;
  return sticky_error();
}

/// Completes the first `copies` asynchronous copies, whose sources must not have changed meanwhile.
cudaError_t wait_for(std::size_t copies) {
  ++device.counts.host_waits;
  bool intact = true;
  std::erase_if(device.pending, [&](const PendingCopy& copy) {
    if (copy.number >= copies) return false;
    intact = intact && std::equal(copy.bytes.begin(), copy.bytes.end(), copy.source);
    return true;
  });
  return intact ? sticky_error()
                : misuse("a pinned buffer changed while a copy from it was under way");
}

void spoil(char* download, std::size_t bytes) {
  ++device.counts.downloads;
  const std::size_t numbers = bytes / sizeof(double);
  const bool once = device.fault == Fault::wrong_output;
  if (!strikes(once ? Fault::wrong_output : Fault::wrong_outputs) || numbers == 0) return;
  if (once) device.fault = Fault::none;
  char* place = download + sizeof(double) * static_cast<std::size_t>(device.wrong_place *
                                                                     static_cast<double>(numbers));
  double number = 0;
  std::memcpy(&number, place, sizeof number);
  number *= 1.05;
  std::memcpy(place, &number, sizeof number);
}

cudaError_t copy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
  const bool up = kind == cudaMemcpyHostToDevice;
  if (!in_device_memory(up ? to : from, bytes) || in_device_memory(up ? from : to, 1)) {
    return misuse("a copy has the wrong direction or size");
  }
  std::memcpy(to, from, bytes);
  if (up) device.counts.bytes_uploaded += static_cast<std::int64_t>(bytes);
  if (!up) spoil(static_cast<char*>(to), bytes);
  return sticky_error();
}

}  // namespace

std::recursive_mutex& device_mutex() {
  static std::recursive_mutex mutex;
  return mutex;
}

bool strikes(Fault fault) { return device.fault == fault && device.spared-- <= 0; }
cudaError_t sticky_error() { return device.lost ? cudaErrorDevicesUnavailable : cudaSuccess; }
bool in_device_memory(const void* start, std::size_t bytes) {
  return within(device.memory, start, bytes);
}
void count_resource(int change) { device.resources += change; }
void set_order(Order order) { device.order = order; }
void set_capacity(std::size_t bytes) { device.capacity = bytes; }
int live_resources() { return device.resources; }
void count_handle() { ++device.counts.handles; }
void set_wrong_place(double share) { device.wrong_place = share; }
Counts counts() { return device.counts; }

cudaError_t misuse(const std::string& problem) {
  device.problem = problem;
  return cudaErrorAssert;
}

void inject(Fault fault, int spared) {
  device.fault = fault;
  device.spared = spared;
  device.capacity = kCapacity;
  device.lost = false;
}

cudaError_t run_kernel(const cudaLaunchConfig_t& config,
                       std::span<const std::uintptr_t> argument_words,
                       const std::function<void()>& thread) {
  const Lock lock(device_mutex());
  if (device.lost) return sticky_error();
  if (strikes(Fault::failed_launch)) return cudaErrorLaunchOutOfResources;
  device.lost = strikes(Fault::lost_device);
  if (device.lost) return cudaSuccess;  // As on a card, only a later call shows it.
  if (config.gridDim.x == 0 || config.gridDim.x >> 31U != 0 || config.blockDim.x == 0 ||
      config.blockDim.x > 1024) {
    return cudaErrorInvalidConfiguration;
  }
  if (std::ranges::any_of(argument_words, is_host_address))
    return misuse("a kernel was given a host pointer");
  gridDim = config.gridDim;
  blockDim = config.blockDim;
  for (unsigned k = 0; k < gridDim.x; ++k) {
    blockIdx = {device.order == Order::forward ? k : gridDim.x - 1 - k, 0, 0};
    const std::string problem = run_block(blockDim.x, device.order, thread);
    if (!problem.empty()) return misuse(problem);
  }
  return cudaSuccess;
}

}  // namespace standin

using standin::device;
using standin::Fault;
using standin::Lock;

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
cudaError_t cudaGetDeviceCount(int* count) {
  if (device.fault == Fault::no_driver || device.fault == Fault::old_driver)
    return cudaErrorInsufficientDriver;
  if (device.fault == Fault::no_gpu) return cudaErrorNoDevice;
  *count = 1;
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = device.fault == Fault::no_driver    ? 0
             : device.fault == Fault::old_driver ? 11040
                                                 : CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  *properties = {};
  std::ranges::copy(std::string_view("test stand-in, not a GPU"), properties->name);
  properties->major = 9;
  properties->multiProcessorCount = 2;  // So that small tests reach the code for large problems.
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  const std::map<cudaDeviceAttr, int> values{{cudaDevAttrClockRate, 100'000'000},
                                             {cudaDevAttrMemoryClockRate, 2'000'000},
                                             {cudaDevAttrGlobalMemoryBusWidth, 4096},
                                             {cudaDevAttrSingleToDoublePrecisionPerfRatio, 2}};
  *value = values.at(attribute);
  return cudaSuccess;
}

const char* cudaGetErrorString(cudaError_t error) {
  if (error == cudaErrorAssert) return device.problem.c_str();
  if (error == cudaErrorMemoryAllocation) return "out of memory";
  return error == cudaErrorDevicesUnavailable ? "the device is unavailable" : "the launch failed";
}

cudaError_t cudaSetDevice(int index) {
  return index == 0 ? standin::sticky_error() : cudaErrorInvalidDevice;
}
cudaError_t cudaGetLastError() { return standin::sticky_error(); }
cudaError_t cudaMalloc(void** result, std::size_t bytes) {
  return standin::allocate(device.memory, result, bytes);
}
cudaError_t cudaMallocHost(void** result, std::size_t bytes) {
  return standin::allocate(device.pinned, result, bytes);
}
cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  const Lock lock(standin::device_mutex());
  *free = standin::free_bytes();
  *total = device.capacity;
  return standin::sticky_error();
}
cudaError_t cudaFree(void* start) { return standin::release(device.memory, start); }
cudaError_t cudaFreeHost(void* start) { return standin::release(device.pinned, start); }

cudaError_t cudaStreamSynchronize(cudaStream_t) {
  const Lock lock(standin::device_mutex());
  return standin::wait_for(device.copies);
}

cudaError_t cudaMemcpy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
  const Lock lock(standin::device_mutex());
  const cudaError_t status = standin::wait_for(device.copies);
  return status != cudaSuccess ? status : standin::copy(to, from, bytes, kind);
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t) {
  const Lock lock(standin::device_mutex());
  if (!standin::within(device.pinned, from, bytes))
    return standin::misuse("an asynchronous copy is not from pinned memory");
  const auto* source = static_cast<const char*>(from);
  device.pending.push_back({device.copies++, source, {source, source + bytes}});
  return standin::copy(to, from, bytes, kind);
}

cudaError_t cudaMemsetAsync(void* start, int byte, std::size_t bytes, cudaStream_t) {
  const Lock lock(standin::device_mutex());
  if (!standin::in_device_memory(start, bytes))
    return standin::misuse("clearing what is not device memory");
  std::memset(start, byte, bytes);
  return standin::sticky_error();
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  const Lock lock(standin::device_mutex());
  *event = new CUevent_st;
  ++device.resources;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  const Lock lock(standin::device_mutex());
  delete event;
  --device.resources;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t) {
  const Lock lock(standin::device_mutex());
  event->copies = device.copies;
  return standin::sticky_error();
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const Lock lock(standin::device_mutex());
  return standin::wait_for(event->copies);
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
