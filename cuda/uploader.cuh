#pragma once

#include <array>
#include <functional>

#include "cuda/runtime.cuh"

namespace talweg::gpu {

/// Copies rows to the card on a stream of its own, so that they travel while it works on earlier
/// ones. They pass through two pinned buffers: the host's threads fill one while the other is sent.
/// Work that is queued on the default stream after a call waits for that call's copies.
///
/// The place that they go to must not be in use.
class Uploader {
 public:
  Index piece_bytes = 0;
  int host_threads = 1;

  Uploader() = default;
  Uploader(const Uploader&) = delete;
  Uploader& operator=(const Uploader&) = delete;
  ~Uploader();

  void send(const void* from, Index bytes, void* to);
  /// By rows, with no gaps, in the matrix's own precision.
  void send(const MatrixView& matrix, void* to);

 private:
  struct Stage {
    void* memory = nullptr;
    Index bytes = 0;
    cudaEvent_t sent = nullptr;  ///< After this, it may be written again.
  };

  /// One piece: `fill` writes it to a stage, and `then` queues any work that follows its copy.
  void send_piece(Index bytes, void* to, const std::function<void(void*)>& fill,
                  const std::function<void()>& then = {});

  cudaStream_t stream_ = nullptr;
  std::array<Stage, 2> stages_;
  std::size_t pieces_ = 0;
  DeviceBuffer columns_;  ///< On their way to being rows.
};

}  // namespace talweg::gpu
