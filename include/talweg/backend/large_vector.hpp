#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <vector>

namespace talweg {

/// Asks for huge pages in fresh memory. Faulting in small ones can take longer than filling them.
inline void prefer_huge_pages(void* start, std::size_t bytes) {
  constexpr std::size_t kHugePage = std::size_t{2} << 20U;
  if (bytes < 2 * kHugePage) return;
  const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(start) % kHugePage;
  madvise(static_cast<char*>(start) + skipped, (bytes - skipped) / kHugePage * kHugePage,
          MADV_HUGEPAGE);
}

template <class T>
std::vector<T> large_vector(std::size_t size, T value = {}) {
  std::vector<T> vector;
  vector.reserve(size);
  prefer_huge_pages(vector.data(), size * sizeof(T));
  vector.assign(size, value);
  return vector;
}

}  // namespace talweg
