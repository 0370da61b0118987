#pragma once

#include <thrust/system_error.h>

#include <new>
#include <optional>

#include "cuda/blas.cuh"
#include "cuda/solver.cuh"
#include "cuda/uploader.cuh"
#include "talweg/backend/backend.hpp"

namespace talweg::gpu {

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
  DeviceBuffer matrix;  ///< Terms on their way to cuBLAS.
  DeviceBuffer grams;
  DeviceBuffer gram_totals;
  DeviceBuffer moments;
};

/// One GPU, with the handles and the buffers that all its residents share. It has no context until
/// its first `run`.
class Card {
  std::optional<CurrentCard> closing_;  // First, so that the rest are freed while it lives.

 public:
  int index = 0;
  int multiprocessors = 0;
  /// The most terms of rows that one launch may go through. On the slowest card and with the
  /// longest products, that takes a quarter of the two seconds that a display's watchdog allows.
  Index launch_limit = 0;
  Usage usage;
  Blas blas;
  Solver solver;
  Uploader uploader;
  Workspace workspace;

  Card() = default;
  ~Card();

  /// Calls `work` with this card current on the calling thread. Any fault is a BackendError.
  template <class Work>
  auto run(Work work) {
    const CurrentCard current(index);
    check(current.status, "selecting the GPU");
    has_context_ = true;
    try {
      return work();
    } catch (const thrust::system_error& error) {
      throw BackendError(error.what());
    } catch (const std::bad_alloc& error) {  // Thrust's, for its own temporary memory.
      throw BackendError(error.what());
    }
  }

  /// Null if there are no values.
  template <class Values, class T = Values::value_type>
  T* upload(const Values& values, DeviceBuffer& to) {
    T* place = to.hold<T>(std::ssize(values));
    send(place, values.data(), std::ssize(values) * Index{sizeof(T)});
    return place;
  }

  /// The same for a long vector, and a buffer that is not in use.
  template <class T>
  T* upload_rows(std::span<const T> values, DeviceBuffer& to) {
    T* place = to.hold<T>(std::ssize(values));
    uploader.send(values.data(), std::ssize(values) * Index{sizeof(T)}, place);
    usage.bytes_uploaded += std::ssize(values) * Index{sizeof(T)};
    return place;
  }

  /// As Uploader::send.
  void upload_rows(const MatrixView& matrix, void* to);

  /// The basis's terms on the device. They are sent only if they have changed.
  const Term* terms_of(const Basis& basis);

 private:
  void send(void* to, const void* from, Index bytes);

  bool has_context_ = false;
  std::vector<Term> terms_;
  DeviceBuffer device_terms_;
};

}  // namespace talweg::gpu
