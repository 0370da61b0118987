#include "cuda/row_store.cuh"

#include <algorithm>

#include "cuda/device_maths.cuh"

namespace talweg::gpu {
namespace {

/// A row's target, weight and offset.
constexpr Index kVectorBytes = 3 * sizeof(double);

template <class T>
__global__ void transpose(const T* by_columns, Index rows, Index columns, T* by_rows) {
  const Index at = thread_in_grid();
  if (at < rows * columns) by_rows[at] = by_columns[at % columns * rows + at / columns];
}

bool stored_by_columns(const MatrixView& matrix) {
  return (matrix.row_stride == 1 || matrix.sparse()) && matrix.columns > 1;
}

/// Copies rows [first, first + count) in the order that suits the source.
template <class T>
void pack(const T* values, const MatrixView& matrix, Index first, Index count, T* to) {
  const T* corner = values + first * matrix.row_stride;
  if (matrix.sparse()) {
    for (Index j = 0; j < matrix.columns; ++j) {
      for (Index i = 0; i < count; ++i) *to++ = static_cast<T>(matrix(first + i, j));
    }
  } else if (matrix.row_stride == 1) {
    for (Index j = 0; j < matrix.columns; ++j)
      std::copy_n(corner + j * matrix.column_stride, count, to + j * count);
  } else if (matrix.column_stride == 1 && matrix.row_stride == matrix.columns) {
    std::copy_n(corner, count * matrix.columns, to);
  } else {
    for (Index i = 0; i < count; ++i) {
      for (Index j = 0; j < matrix.columns; ++j)
        *to++ = corner[i * matrix.row_stride + j * matrix.column_stride];
    }
  }
}

void send_bytes(void* to, const void* from, Index bytes) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice), "copying to the GPU");
}

}  // namespace

RowStore::Stage::~Stage() {
  if (sent_ != nullptr) cudaEventDestroy(sent_);
  if (memory_ == nullptr) return;
  cudaStreamSynchronize(nullptr);  // After a fault, a copy may still be reading the memory.
  cudaFreeHost(memory_);
}

unsigned char* RowStore::Stage::acquire(Index bytes) {
  if (memory_ == nullptr) check(cudaMallocHost(&memory_, bytes), "allocating pinned memory");
  if (sent_ == nullptr)
    check(cudaEventCreateWithFlags(&sent_, cudaEventDisableTiming), "making an event");
  check(cudaEventSynchronize(sent_), "copying to the GPU");  // At once, if it was never recorded.
  return static_cast<unsigned char*>(memory_);
}

void RowStore::Stage::release() const { check(cudaEventRecord(sent_), "recording an event"); }

RowStore::RowStore(const Card& card, const RowBlock& rows)
    : rows_(rows),
      row_bytes_(rows.columns.columns * rows.columns.element_bytes()),
      piece_rows_(std::clamp<Index>(
          Index{card.multiprocessors} * 65536 / (row_bytes_ + kVectorBytes), 1, rows.columns.rows)),
      values_(rows.columns.rows * row_bytes_),
      by_columns_(stored_by_columns(rows.columns) ? piece_rows_ * row_bytes_ : 0),
      target_(rows.target.size()),
      weights_(rows.weights.size()),
      offsets_(rows.offsets.size()) {}

void RowStore::require(Index end) {
  while (sent_rows_ < end) {
    const Index count = std::min(piece_rows_, rows_.columns.rows - sent_rows_);
    send(sent_rows_, count);
    sent_rows_ += count;
  }
  if (!stages_ || sent_rows_ < rows_.columns.rows) return;
  // Many stores may stay resident, and pinned memory is scarce.
  check(cudaStreamSynchronize(nullptr), "copying to the GPU");
  stages_.reset();
}

void RowStore::send(Index first, Index count) {
  Stage& stage = stages_->at(first / piece_rows_ % 2);
  auto* next = reinterpret_cast<double*>(stage.acquire(piece_rows_ * (row_bytes_ + kVectorBytes)));
  const auto send_vector = [&](std::span<const double> from, DeviceVector<double>& to) {
    if (from.empty()) return;
    std::copy_n(from.data() + first, count, next);
    send_bytes(address(to) + first, next, count * Index{sizeof(double)});
    next += count;
  };
  send_vector(rows_.target, target_);
  send_vector(rows_.weights, weights_);
  send_vector(rows_.offsets, offsets_);

  const MatrixView& matrix = rows_.columns;
  matrix.visit([&]<class T>(const T* values) {
    if (matrix.columns == 0) return;
    pack(values, matrix, first, count, reinterpret_cast<T*>(next));
    T* place = reinterpret_cast<T*>(address(values_)) + first * matrix.columns;
    if (!stored_by_columns(matrix)) return send_bytes(place, next, count * row_bytes_);
    send_bytes(address(by_columns_), next, count * row_bytes_);
    launch(transpose<T>, divide_up(count * matrix.columns, kBlockSize), kBlockSize,
           reinterpret_cast<const T*>(address(by_columns_)), count, matrix.columns, place);
  });
  stage.release();
}

}  // namespace talweg::gpu
