// Device memory, which only kernels and copies can touch, and the calls that move it.
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <vector>

#include "tests/standin/device.hpp"
#include "tests/standin/prelude.hpp"

namespace standin {
namespace {

constexpr std::size_t kAlignment = 256;  // Also the gap that AddressSanitizer guards.
constexpr std::size_t kArenaBytes = std::size_t{96} << 30U;

struct Allocation {
  std::size_t bytes;
  int card;
};

using Allocations = std::map<char*, Allocation, std::less<>>;

Allocations memory;
Allocations pinned;
int openings = 0;
double wrong_place = 0;

/// All device memory lies in one mapping, so that one call opens or closes it.
char* arena() {
  static void* const start =
      mmap(nullptr, kArenaBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return static_cast<char*>(start);
}

char* end_of(const Allocations::value_type& allocation) {
  return allocation.first + (allocation.second.bytes / kAlignment + 2) * kAlignment;
}

void protect(int access) {
  if (!memory.empty()) mprotect(arena(), end_of(*memory.rbegin()) - arena(), access);
}

const Allocation* find(const Allocations& allocations, const void* start, std::size_t bytes) {
  const auto* first = static_cast<const char*>(start);
  auto after = allocations.upper_bound(first);
  if (after == allocations.begin()) return nullptr;
  --after;
  return static_cast<std::size_t>(first - after->first) + bytes <= after->second.bytes
             ? &after->second
             : nullptr;
}

std::size_t free_bytes() {
  std::size_t bytes = device.capacity;
  for (const auto& [start, allocation] : memory) bytes -= std::min(bytes, allocation.bytes);
  return bytes;
}

/// In the first gap that is large enough.
void* allocate(std::size_t bytes, int card) {
  char* start = arena() + kAlignment;
  for (const auto& allocation : memory) {
    if (end_of({start, {bytes, card}}) <= allocation.first) break;
    start = end_of(allocation);
  }
  const auto& allocation = *memory.emplace(start, Allocation{bytes, card}).first;
  if (openings > 0) protect(PROT_READ | PROT_WRITE);
  const OpenMemory open;
  ASAN_POISON_MEMORY_REGION(start - kAlignment, end_of(allocation) - start + kAlignment);
  ASAN_UNPOISON_MEMORY_REGION(start, bytes);
  return std::memset(start, 0xff, bytes);  // NaN, to show a read of what was never written.
}

cudaError_t count_allocation(std::size_t device_bytes) {
  if (device.lost) return sticky_error();
  if (strikes(Fault::out_of_memory) || device_bytes > free_bytes())
    return cudaErrorMemoryAllocation;
  ++device.resources;
  ++device.counts.allocations;
  return cudaSuccess;
}

cudaError_t release(Allocations& allocations, void* start) {
  enter_card();
  const cudaError_t status = finish_all();
  const auto found = allocations.find(static_cast<char*>(start));
  if (found == allocations.end()) return misuse("freeing what was not allocated");
  if (&allocations == &memory) ASAN_POISON_MEMORY_REGION(start, found->second.bytes);
  if (&allocations == &pinned) std::free(start);
  allocations.erase(found);
  --device.resources;
  return status;
}

void spoil(char* download, std::size_t bytes) {
  ++device.counts.downloads;
  device.counts.bytes_downloaded += static_cast<std::int64_t>(bytes);
  const std::size_t numbers = bytes / sizeof(double);
  const bool once = device.fault == Fault::wrong_output;
  if (!strikes(once ? Fault::wrong_output : Fault::wrong_outputs) || numbers == 0) return;
  if (once) device.fault = Fault::none;
  char* place = download + sizeof(double) *
                               static_cast<std::size_t>(wrong_place * static_cast<double>(numbers));
  double number = 0;
  std::memcpy(&number, place, sizeof number);
  number *= 1.05;
  std::memcpy(place, &number, sizeof number);
}

/// `count` stretches of `width` bytes, which start `pitch` apart in the source.
cudaError_t copy(void* to, const void* from, std::size_t width, std::size_t pitch,
                 std::size_t count, cudaMemcpyKind kind) {
  const auto fits = [](const void* start, std::size_t bytes, bool on_device) {
    return on_device ? in_device_memory(start, bytes) : find(memory, start, 1) == nullptr;
  };
  const bool guessed = kind == cudaMemcpyDefault;
  const bool from_device =
      guessed ? find(memory, from, 1) != nullptr : kind != cudaMemcpyHostToDevice;
  const bool to_device = guessed ? find(memory, to, 1) != nullptr : kind != cudaMemcpyDeviceToHost;
  if (!fits(from, pitch * (count - 1) + width, from_device) || !fits(to, width * count, to_device))
    return misuse("a copy has the wrong direction or size");
  const OpenMemory open;
  for (std::size_t k = 0; k < count; ++k)
    std::memcpy(static_cast<char*>(to) + k * width, static_cast<const char*>(from) + k * pitch,
                width);
  if (to_device && !from_device) device.counts.bytes_uploaded += static_cast<std::int64_t>(width);
  if (from_device && !to_device) spoil(static_cast<char*>(to), width * count);
  return sticky_error();
}

}  // namespace

OpenMemory::OpenMemory() {
  const Lock lock;
  if (openings++ == 0) protect(PROT_READ | PROT_WRITE);
}

OpenMemory::~OpenMemory() {
  const Lock lock;
  if (--openings == 0) protect(PROT_NONE);
}

bool in_device_memory(const void* start, std::size_t bytes) {
  const Allocation* allocation = find(memory, start, bytes);
  return allocation != nullptr && allocation->card == enter_card();
}

bool is_foreign_address(std::uintptr_t word) {
#ifdef __SANITIZE_ADDRESS__
  // The sanitizer's shadow is mapped where a pair of small integers points, and holds no object.
  std::size_t scale = 0;
  std::size_t offset = 0;
  __asan_get_shadow_mapping(&scale, &offset);
  if (word < (std::uintptr_t{1} << 47U >> scale) + offset) return false;
#endif
  const auto page = static_cast<std::uintptr_t>(sysconf(_SC_PAGE_SIZE));
  unsigned char resident = 0;
  // NOLINTBEGIN(performance-no-int-to-ptr): any word may be a pointer.
  return word >> 32U != 0 && !in_device_memory(reinterpret_cast<void*>(word), 0) &&
         mincore(reinterpret_cast<void*>(word / page * page), 1, &resident) == 0;
  // NOLINTEND(performance-no-int-to-ptr)
}

void set_wrong_place(double share) { wrong_place = share; }

}  // namespace standin

using namespace standin;

void* standin_place(const void* values, std::size_t bytes, int card, void* stream) {
  const Lock lock;
  void* array = allocate(bytes, card);
  const auto* first = static_cast<const char*>(values);
  enqueue(static_cast<cudaStream_t>(stream), [array, copy = std::vector(first, first + bytes)] {
    const OpenMemory open;
    std::ranges::copy(copy, static_cast<char*>(array));
    return cudaSuccess;
  });
  return array;
}

void standin_read(void* to, const void* from, std::size_t bytes) {
  const OpenMemory open;
  std::memcpy(to, from, bytes);
}

void standin_free(void* array) {
  const Lock lock;
  finish_all();
  memory.erase(static_cast<char*>(array));
}

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
cudaError_t cudaMalloc(void** result, std::size_t bytes) {
  const Lock lock;
  const cudaError_t status = count_allocation(bytes);
  if (status == cudaSuccess) *result = allocate(bytes, enter_card());
  return status;
}

cudaError_t cudaMallocHost(void** result, std::size_t bytes) {
  const Lock lock;
  const cudaError_t status = count_allocation(0);
  if (status != cudaSuccess) return status;
  *result = std::memset(std::malloc(bytes), 0xff, bytes);
  pinned[static_cast<char*>(*result)] = {bytes, enter_card()};
  return cudaSuccess;
}

cudaError_t cudaFree(void* start) {
  const Lock lock;
  return release(memory, start);
}

cudaError_t cudaFreeHost(void* start) {
  const Lock lock;
  return release(pinned, start);
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  const Lock lock;
  enter_card();
  *free = free_bytes();
  *total = device.capacity;
  return sticky_error();
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  const Lock lock;
  const Allocation* allocation = find(memory, pointer, 1);
  *attributes = {};
  attributes->type = allocation == nullptr ? cudaMemoryTypeUnregistered : cudaMemoryTypeDevice;
  attributes->device = allocation == nullptr ? cudaInvalidDeviceId : allocation->card;
  return sticky_error();
}

cudaError_t cudaMemcpy2D(void* to, std::size_t to_pitch, const void* from, std::size_t from_pitch,
                         std::size_t width, std::size_t count, cudaMemcpyKind kind) {
  const Lock lock;
  if (to_pitch != width || from_pitch < width) return cudaErrorInvalidPitchValue;
  const cudaError_t status = cudaStreamSynchronize(nullptr);
  return status != cudaSuccess ? status : copy(to, from, width, from_pitch, count, kind);
}

cudaError_t cudaMemcpy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
  return cudaMemcpy2D(to, bytes, from, bytes, bytes, 1, kind);
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  const Lock lock;
  const auto work = [=] { return copy(to, from, bytes, bytes, 1, kind); };
  if (kind == cudaMemcpyDeviceToDevice) return enqueue(stream, work);
  if (find(pinned, from, bytes) == nullptr)
    return misuse("an asynchronous copy is not from pinned memory");
  if (stream != nullptr)
    device.counts.products_before_uploads += std::exchange(device.products_since_upload, 0);
  const auto* source = static_cast<const char*>(from);
  return enqueue(stream, work, [source, sent = std::vector(source, source + bytes)] {
    return std::equal(sent.begin(), sent.end(), source)
               ? cudaSuccess
               : misuse("a pinned buffer changed while a copy from it was under way");
  });
}

cudaError_t cudaMemsetAsync(void* start, int byte, std::size_t bytes, cudaStream_t stream) {
  const Lock lock;
  if (!in_device_memory(start, bytes)) return misuse("clearing what is not device memory");
  return enqueue(stream, [=] {
    const OpenMemory open;
    std::memset(start, byte, bytes);
    return sticky_error();
  });
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
