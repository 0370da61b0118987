#include "cuda/row_store.cuh"

#include <thrust/copy.h>
#include <thrust/count.h>
#include <thrust/execution_policy.h>
#include <thrust/iterator/counting_iterator.h>

#include "cuda/device_maths.cuh"
#include "cuda/pack.hpp"

namespace talweg::gpu {
namespace {

bool on_card(const Card& card, const void* start) {
  cudaPointerAttributes found{};
  check(cudaPointerGetAttributes(&found, start), "looking up an array");
  if (found.type == cudaMemoryTypeDevice && found.device != card.index) {
    throw InputError("an array is on GPU " + std::to_string(found.device) +
                     ", but the work is on GPU " + std::to_string(card.index));
  }
  return found.type == cudaMemoryTypeDevice || found.type == cudaMemoryTypeManaged;
}

struct OnSide {
  int fold;
  bool held_out;

  TALWEG_SHARED bool operator()(int label) const { return (label == fold) == held_out; }
};

__global__ void pick_labels(const int* all, Index count, const Index* rows, int* picked) {
  const Index at = thread_in_grid();
  if (at < count) picked[at] = all[rows[at]];
}

/// Turns each of `places` from a row of the whole into its place among the stored values.
__global__ void pick_rows(StoredRows whole, Index count, Index* places, double* target,
                          double* weights, double* offsets) {
  const Index at = thread_in_grid();
  if (at >= count) return;
  const Index row = places[at];
  if (target != nullptr) target[at] = whole.target[row];
  if (weights != nullptr) weights[at] = whole.weights[row];
  if (offsets != nullptr) offsets[at] = whole.offsets[row];
  if (whole.places != nullptr) places[at] = whole.places[row];
}

}  // namespace

CompressedMatrix::CompressedMatrix(Card& card, const MatrixView& matrix) : rows(matrix.rows) {
  if (rows > std::numeric_limits<std::int32_t>::max())
    throw BackendError("a block has too many sparse rows");
  const auto send = [&](const HostLines& lines, DeviceBuffer* to) {
    return CompressedLines{card.upload_rows(std::span(lines.starts), to[0]),
                           card.upload_rows(std::span(lines.places), to[1]),
                           card.upload_rows(std::span(lines.values), to[2])};
  };
  HostLines lines = compress(matrix);
  by_rows = send(lines, buffers_.data());
  lines = transposed(lines, matrix.columns);
  by_columns = send(lines, buffers_.data() + 3);
  column_starts = std::move(lines.starts);
}

RowStore::RowStore(Card& card, const RowBlock& rows)
    : card_(&card), source_(rows), matrices_(std::make_shared<std::array<DeviceBuffer, 2>>()) {
  if (rows.columns.sparse() && !rows.columns.on_device()) {
    sparse_ = std::make_shared<CompressedMatrix>(card, rows.columns);
    stored_ = {
        .rows = rows.columns.rows, .columns = rows.columns.columns, .compressed = sparse_->by_rows};
  } else {
    stored_ = place(rows.columns, matrices_->front());
  }
  stored_.target = place(rows.target, target_);
  stored_.weights = place(rows.weights, weights_);
  stored_.offsets = place(rows.offsets, offsets_);
  stored_.folds = card.upload_rows(rows.folds, folds_);
  for (std::size_t way = 0; way < kMaxClusterings; ++way)
    stored_.clusters.at(way) = card.upload_rows(rows.clusters.at(way), clusters_.at(way));
  targets_ = place(rows.targets, matrices_->back());
  if (!rows.targets.on_device()) card.upload_rows(rows.targets, const_cast<void*>(targets_.values));
  if (rows.columns.on_device() || sparse_) sent_rows_ = stored_.rows;
  if (!rows.lasting) send_up_to(stored_.rows);
}

StoredRows RowStore::place(const MatrixView& matrix, DeviceBuffer& room) const {
  const bool single = matrix.precision == Precision::float32;
  if (!matrix.on_device()) {
    return {room.hold<char>(matrix.rows * matrix.columns * matrix.element_bytes()), single,
            matrix.rows, matrix.columns, matrix.columns};
  }
  // A kernel that read any other would spoil the context for the whole process.
  const auto address = reinterpret_cast<std::uintptr_t>(matrix.data);
  if (matrix.columns > 0 &&
      (!on_card(*card_, matrix.data) || matrix.sparse() || address % matrix.element_bytes() != 0)) {
    throw InputError("the matrix is not a dense, aligned array in the memory of GPU " +
                     std::to_string(card_->index));
  }
  if (matrix.stream != nullptr)
    check(cudaStreamSynchronize(static_cast<cudaStream_t>(matrix.stream)), "waiting for an array");
  return {matrix.data,         single, matrix.rows, matrix.columns, matrix.row_stride,
          matrix.column_stride};
}

const double* RowStore::place(std::span<const double> values, DeviceBuffer& room) const {
  if (source_.columns.on_device() && !values.empty() && on_card(*card_, values.data()))
    return values.data();
  return card_->upload_rows(values, room);
}

void RowStore::send_up_to(Index row) const {
  const Index count = std::min(row, stored_.rows) - sent_rows_;
  if (count <= 0) return;
  const Index row_bytes = stored_.columns * source_.columns.element_bytes();
  char* next = static_cast<char*>(const_cast<void*>(stored_.values)) + sent_rows_ * row_bytes;
  card_->run([&] { card_->upload_rows(source_.columns.slice(sent_rows_, count), next); });
  sent_rows_ += count;
}

RowStore::RowStore(Card& card, const RowStore& whole, const Selection& selection)
    : card_(&card),
      stored_(whole.stored()),
      targets_(whole.targets_),
      matrices_(whole.matrices_),
      sparse_(whole.sparse_) {
  const StoredRows& all = whole.stored_;
  Index count = std::ssize(selection.rows);
  Index* places = card.upload(selection.rows, places_);
  if (selection.rows.empty()) {
    const OnSide side{selection.fold, selection.held_out};
    count = thrust::count_if(thrust::cuda::par.on(nullptr), all.folds, all.folds + all.rows, side);
    places = places_.hold<Index>(count);
    const thrust::counting_iterator<Index> row(0);
    if (count > 0)
      thrust::copy_if(thrust::cuda::par.on(nullptr), row, row + all.rows, all.folds, places, side);
  }
  auto* target = target_.hold<double>(all.target == nullptr ? 0 : count);
  auto* weights = weights_.hold<double>(all.weights == nullptr ? 0 : count);
  auto* offsets = offsets_.hold<double>(all.offsets == nullptr ? 0 : count);
  std::array<const int*, kMaxClusterings> clusters{};
  for (std::size_t way = 0; way < kMaxClusterings && all.clusters.at(way) != nullptr; ++way) {
    int* picked = clusters_.at(way).hold<int>(count);
    launch_each(pick_labels, count, all.clusters.at(way), count, places, picked);
    clusters.at(way) = picked;
  }
  launch_each(pick_rows, count, all, count, places, target, weights, offsets);
  sent_rows_ = stored_.rows = targets_.rows = count;
  stored_.places = targets_.places = places;
  stored_.target = target;
  stored_.weights = weights;
  stored_.offsets = offsets;
  stored_.folds = nullptr;
  stored_.clusters = clusters;
}

}  // namespace talweg::gpu
