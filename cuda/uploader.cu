#include "cuda/uploader.cuh"

#include <utility>

#include "cuda/device_maths.cuh"
#include "cuda/pack.hpp"

namespace talweg::gpu {
namespace {

template <class T>
__global__ void transpose(const T* by_columns, Index rows, Index columns, T* by_rows) {
  const Index at = thread_in_grid();
  if (at < rows * columns) by_rows[at] = by_columns[at % columns * rows + at / columns];
}

}  // namespace

Uploader::~Uploader() {
  if (stream_ == nullptr) return;
  cudaStreamSynchronize(stream_);  // After a fault, a copy may still be reading a stage.
  for (const Stage& stage : stages_) {
    if (stage.sent != nullptr) cudaEventDestroy(stage.sent);
    if (stage.memory != nullptr) cudaFreeHost(stage.memory);
  }
  cudaStreamDestroy(stream_);
}

void Uploader::send_piece(Index bytes, void* to, const std::function<void(void*)>& fill,
                          const std::function<void()>& then) {
  if (stream_ == nullptr)
    check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "making a stream");
  Stage& stage = stages_.at(pieces_++ % stages_.size());
  if (stage.sent == nullptr)
    check(cudaEventCreateWithFlags(&stage.sent, cudaEventDisableTiming), "making an event");
  check(cudaEventSynchronize(stage.sent), "copying to the GPU");  // At once, if never recorded.
  if (bytes > stage.bytes) {
    stage.bytes = 0;
    if (stage.memory != nullptr) cudaFreeHost(std::exchange(stage.memory, nullptr));
    // Pinning is slow, so it is done once, or twice if a small piece comes first.
    const Index room = std::max(bytes, bytes > piece_bytes / 16 ? piece_bytes : piece_bytes / 16);
    check(cudaMallocHost(&stage.memory, room), "allocating pinned memory");
    stage.bytes = room;
  }
  fill(stage.memory);
  check(cudaMemcpyAsync(to, stage.memory, bytes, cudaMemcpyHostToDevice, stream_),
        "copying to the GPU");
  if (then) then();
  check(cudaEventRecord(stage.sent, stream_), "recording an event");
  check(cudaStreamWaitEvent(nullptr, stage.sent), "waiting for a copy");
}

void Uploader::send(const void* from, Index bytes, void* to) {
  for (Index first = 0; first < bytes; first += piece_bytes) {
    const Index count = std::min(piece_bytes, bytes - first);
    send_piece(count, static_cast<char*>(to) + first, [&](void* stage) {
      pack(static_cast<const char*>(from) + first, count, stage, host_threads);
    });
  }
}

void Uploader::send(const MatrixView& matrix, void* to) {
  if (matrix.columns == 0) return;
  const Index row_bytes = matrix.columns * matrix.element_bytes();
  const Index piece_rows = std::max<Index>(piece_bytes / row_bytes, 1);
  for (Index first = 0; first < matrix.rows; first += piece_rows) {
    const Index count = std::min(piece_rows, matrix.rows - first);
    const auto fill = [&](void* stage) { pack(matrix.slice(first, count), stage, host_threads); };
    matrix.visit([&]<class T>(const T*) {
      T* place = static_cast<T*>(to) + first * matrix.columns;
      if (!packs_by_columns(matrix)) return send_piece(count * row_bytes, place, fill);
      const Index entries = count * matrix.columns;
      T* by_columns = columns_.hold<T>(entries);
      send_piece(count * row_bytes, by_columns, fill, [&] {
        launch_on(stream_, transpose<T>, divide_up(entries, kBlockSize), kBlockSize, by_columns,
                  count, matrix.columns, place);
      });
    });
  }
}

}  // namespace talweg::gpu
