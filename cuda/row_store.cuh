#pragma once

#include <array>

#include "cuda/runtime.cuh"
#include "talweg/backend/rows.hpp"

namespace talweg::gpu {

/// A block's rows in device memory, stored by rows in the precision that they came in.
///
/// They go up a piece at a time through two pinned buffers. While the host fills one, the device
/// copies the other and runs whatever was queued for the rows that have arrived.
class RowStore {
 public:
  RowStore(const Card& card, const RowBlock& rows);

  /// Queues the upload of any of rows [0, end) that are not yet on their way.
  void require(Index end);

  const void* values() { return address(values_); }
  const double* target() { return address(target_); }
  const double* weights() { return address(weights_); }
  const double* offsets() { return address(offsets_); }

 private:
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
    cudaEvent_t sent_ = nullptr;
  };

  void send(Index first, Index count);

  RowBlock rows_;
  Index row_bytes_;
  Index piece_rows_;
  Index sent_rows_ = 0;
  DeviceVector<unsigned char> values_;
  DeviceVector<unsigned char> by_columns_;  ///< One piece, on its way to being transposed.
  DeviceVector<double> target_;
  DeviceVector<double> weights_;
  DeviceVector<double> offsets_;
  std::unique_ptr<std::array<Stage, 2>> stages_ = std::make_unique<std::array<Stage, 2>>();
};

}  // namespace talweg::gpu
