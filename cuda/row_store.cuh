#pragma once

#include "cuda/card.cuh"

namespace talweg::gpu {

/// Sparse values by rows, or by columns. Line k has the entries from starts[k] up to starts[k + 1],
/// in order of their places across it.
struct CompressedLines {
  const Index* starts = nullptr;
  const std::int32_t* places = nullptr;
  const double* values = nullptr;
};

/// A sparse matrix both ways, so that every sum gathers, and none needs an atomic.
struct CompressedMatrix {
  CompressedMatrix(Card& card, const MatrixView& matrix);

  CompressedLines by_rows;
  CompressedLines by_columns;
  Index rows;
  std::vector<Index> column_starts;  ///< The host's copy.

 private:
  std::array<DeviceBuffer, 6> buffers_;
};

/// Rows in device memory, in the precision that they came in. Strides count elements.
struct StoredRows {
  const void* values = nullptr;
  bool single = false;
  Index rows = 0;
  Index columns = 0;
  Index row_stride = 0;
  Index column_stride = 1;
  const Index* places = nullptr;    ///< Of each row in `values`. Null if they are all, in order.
  const double* target = nullptr;   ///< Null for all zero.
  const double* weights = nullptr;  ///< Null for all one.
  const double* offsets = nullptr;  ///< Null for all zero.
  const int* folds = nullptr;
  std::array<const int*, kMaxClusterings> clusters{};
  CompressedLines compressed;  ///< In place of `values`, if the rows are sparse.
};

/// Owns such rows, or borrows those that were on the card already.
class RowStore {
 public:
  /// Throws InputError for a matrix that is said to be on a card, but is not on this one.
  RowStore(Card& card, const RowBlock& rows);
  /// Some rows of another store, whose values it shares.
  RowStore(Card& card, const RowStore& whole, const Selection& selection);

  /// The same rows with other weights and another target, and no offsets. It borrows them all.
  RowStore(const RowStore& whole, const double* weights, const double* target)
      : card_(whole.card_),
        sent_rows_(whole.stored_.rows),
        stored_(whole.stored()),
        sparse_(whole.sparse_) {
    stored_.weights = weights;
    stored_.target = target;
    stored_.offsets = nullptr;
  }

  const StoredRows& stored() const {
    send_up_to(stored_.rows);
    return stored_;
  }

  /// Null unless the rows are sparse. A selection has its whole's.
  const CompressedMatrix* sparse() const { return sparse_.get(); }

  /// RowBlock::targets, as the values of the same rows.
  const StoredRows& targets() const { return targets_; }

  /// The values of lasting rows go up only when they are needed, so that work on the first can
  /// overlap the upload of the rest. Until `send_up_to` has covered a row, only its vectors may be
  /// read.
  const StoredRows& stored_so_far() const { return stored_; }
  void send_up_to(Index row) const;
  /// The host's own rows, while some have yet to be sent.
  const RowBlock* unsent() const { return sent_rows_ < stored_.rows ? &source_ : nullptr; }

 private:
  /// Makes room for a matrix of the host's, and uploads nothing.
  StoredRows place(const MatrixView& matrix, DeviceBuffer& room) const;
  const double* place(std::span<const double> values, DeviceBuffer& room) const;

  Card* card_;
  RowBlock source_;
  mutable Index sent_rows_ = 0;
  StoredRows stored_;
  StoredRows targets_;
  std::shared_ptr<std::array<DeviceBuffer, 2>> matrices_;
  std::shared_ptr<const CompressedMatrix> sparse_;
  DeviceBuffer places_;
  DeviceBuffer target_;
  DeviceBuffer weights_;
  DeviceBuffer offsets_;
  DeviceBuffer folds_;
  std::array<DeviceBuffer, kMaxClusterings> clusters_;
};

}  // namespace talweg::gpu
