#pragma once

#include <algorithm>
#include <memory>
#include <new>
#include <span>

#include "talweg/backend/large_vector.hpp"
#include "talweg/matrix_view.hpp"

namespace talweg::cpu {

inline constexpr Index kCacheLine = 64;
/// Doubles in the widest vector. Arrays that kernels read whole are padded to a multiple of it.
inline constexpr Index kMaxLanes = 8;

constexpr Index divide_up(Index value, Index divisor) { return (value + divisor - 1) / divisor; }
constexpr Index round_up(Index value, Index unit) { return divide_up(value, unit) * unit; }

/// Uninitialised storage that starts on a cache line.
template <class T>
class Buffer {
 public:
  Buffer() = default;

  // Aligned by hand: aligned operator new is several times slower, which a tiny fit notices.
  explicit Buffer(Index size) : size_(size) {
    if (size == 0) return;
    std::size_t bytes = size * sizeof(T) + kCacheLine;
    storage_.reset(new std::byte[bytes]);
    void* start = storage_.get();
    prefer_huge_pages(start, bytes);
    data_ = static_cast<T*>(std::align(kCacheLine, size * sizeof(T), start, bytes));
  }

  /// A copy of `values`, padded with zeros to whole vectors.
  explicit Buffer(std::span<const T> values) : Buffer(round_up(std::ssize(values), kMaxLanes)) {
    std::fill(std::copy(values.begin(), values.end(), data_), data_ + size_, T{});
  }

  T* data() const { return data_; }
  Index size() const { return size_; }
  T& operator[](Index i) const { return data_[i]; }
  void clear() { std::fill_n(data_, size_, T{}); }

 private:
  std::unique_ptr<std::byte[]> storage_;
  T* data_ = nullptr;
  Index size_ = 0;
};

}  // namespace talweg::cpu
