#pragma once

#include "cuda/card.cuh"

namespace talweg::gpu {

/// Rows in device memory, stored by rows in the precision that they came in.
struct StoredRows {
  const void* values = nullptr;
  bool single = false;
  Index rows = 0;
  Index columns = 0;
  const Index* places = nullptr;    ///< Of each row in `values`. Null if they are all, in order.
  const double* target = nullptr;   ///< Null for all zero.
  const double* weights = nullptr;  ///< Null for all one.
  const double* offsets = nullptr;  ///< Null for all zero.
  const int* folds = nullptr;
  std::array<const int*, kMaxClusterings> clusters{};
};

/// Owns such rows.
class RowStore {
 public:
  /// They go up a piece at a time through two pinned buffers: while the host fills one, the device
  /// copies the other.
  RowStore(Card& card, const RowBlock& rows);
  /// Some rows of another store, whose values it shares.
  RowStore(Card& card, const RowStore& whole, const Selection& selection);

  const StoredRows& stored() const { return stored_; }

 private:
  StoredRows stored_;
  std::shared_ptr<DeviceBuffer> values_;
  DeviceBuffer places_;
  DeviceBuffer target_;
  DeviceBuffer weights_;
  DeviceBuffer offsets_;
  DeviceBuffer folds_;
  std::array<DeviceBuffer, kMaxClusterings> clusters_;
};

}  // namespace talweg::gpu
