#pragma once

#include <thrust/system_error.h>

#include <array>
#include <new>

#include "cuda/blas.cuh"
#include "talweg/backend/backend.hpp"

namespace talweg::gpu {

/// Pinned memory, and the event after which it may be written again.
class Stage {
 public:
  Stage() = default;
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;
  ~Stage();

  unsigned char* acquire(Index bytes);
  void release() const;

 private:
  void* memory_ = nullptr;
  Index bytes_ = 0;
  cudaEvent_t sent_ = nullptr;
};

/// Buffers that hold nothing between calls.
struct Workspace {
  DeviceBuffer coefficients;
  DeviceBuffer arguments;  ///< Lists of rows and columns, and other short vectors.
  DeviceBuffer results;
  DeviceBuffer parts;  ///< Of a reduction.
  DeviceBuffer gradient_parts;
  DeviceBuffer loss_parts;
  DeviceBuffer margins;
  DeviceBuffer slopes;
  DeviceBuffer matrix;  ///< Terms on their way to cuBLAS, or columns on their way to being rows.
  DeviceBuffer grams;
};

/// One GPU, with the handle and the buffers that all its residents share.
class Card {
 public:
  int index = 0;
  int multiprocessors = 0;
  int host_threads = 1;
  Usage usage;
  Blas blas;
  Workspace workspace;
  std::array<Stage, 2> stages;

  /// Calls `work` with this card current on the calling thread. Any fault is a BackendError.
  template <class Work>
  auto run(Work work) const {
    check(cudaSetDevice(index), "selecting the GPU");
    try {
      return work();
    } catch (const thrust::system_error& error) {
      throw BackendError(error.what());
    } catch (const std::bad_alloc& error) {  // Thrust's, for its own temporary memory.
      throw BackendError(error.what());
    }
  }

  /// Null if there are no values.
  template <class Values, class T = typename Values::value_type>
  T* upload(const Values& values, DeviceBuffer& to) {
    T* place = to.hold<T>(std::ssize(values));
    send(place, values.data(), std::ssize(values) * Index{sizeof(T)});
    return place;
  }

  /// Queues a copy from a stage.
  void send_staged(void* to, const void* from, Index bytes);

  /// The basis's terms on the device. They are sent only if they have changed.
  const Term* terms_of(const Basis& basis);

 private:
  void send(void* to, const void* from, Index bytes);

  std::vector<Term> terms_;
  DeviceBuffer device_terms_;
};

}  // namespace talweg::gpu
