#include "cuda/row_store.cuh"

#include <thrust/copy.h>
#include <thrust/count.h>
#include <thrust/execution_policy.h>
#include <thrust/iterator/counting_iterator.h>

#include <algorithm>

#include "cuda/device_maths.cuh"

#include "cuda/pack.hpp"

namespace talweg::gpu {
namespace {

/// A row's target, weight, offset and fold, with room to align them.
constexpr Index kVectorBytes = 4 * sizeof(double);

template <class T>
__global__ void transpose(const T* by_columns, Index rows, Index columns, T* by_rows) {
  const Index at = thread_in_grid();
  if (at < rows * columns) by_rows[at] = by_columns[at % columns * rows + at / columns];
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

RowStore::RowStore(Card& card, const RowBlock& rows) : values_(std::make_shared<DeviceBuffer>()) {
  const MatrixView& matrix = rows.columns;
  const Index row_bytes = matrix.columns * matrix.element_bytes();
  const Index piece_rows = std::clamp<Index>(
      Index{card.multiprocessors} * 65536 / (row_bytes + kVectorBytes), 1, matrix.rows);
  auto* values = values_->hold<unsigned char>(matrix.rows * row_bytes);
  auto* target = target_.hold<double>(std::ssize(rows.target));
  auto* weights = weights_.hold<double>(std::ssize(rows.weights));
  auto* offsets = offsets_.hold<double>(std::ssize(rows.offsets));
  int* folds = folds_.hold<int>(std::ssize(rows.folds));
  stored_ = {values,      matrix.precision == Precision::float32,
             matrix.rows, matrix.columns,
             nullptr,     target,
             weights,     offsets,
             folds};
  for (std::size_t way = 0; way < kMaxClusterings; ++way)
    stored_.clusters.at(way) = card.upload(rows.clusters.at(way), clusters_.at(way));

  for (Index first = 0; first < matrix.rows; first += piece_rows) {
    const Index count = std::min(piece_rows, matrix.rows - first);
    Stage& stage = card.stages.at(first / piece_rows % 2);
    unsigned char* next = stage.acquire(piece_rows * (row_bytes + kVectorBytes));
    const auto send_vector = [&]<class T>(std::span<const T> from, T* to) {
      if (from.empty()) return;
      std::copy_n(from.data() + first, count, reinterpret_cast<T*>(next));
      card.send_staged(to + first, next, count * Index{sizeof(T)});
      next += count * sizeof(double);
    };
    send_vector(rows.target, target);
    send_vector(rows.weights, weights);
    send_vector(rows.offsets, offsets);
    send_vector(rows.folds, folds);
    matrix.visit([&]<class T>(const T*) {
      if (matrix.columns == 0) return;
      const Index entries = count * matrix.columns;
      pack(matrix.slice(first, count), next, card.host_threads);
      T* place = reinterpret_cast<T*>(values) + first * matrix.columns;
      if (!packs_by_columns(matrix)) return card.send_staged(place, next, count * row_bytes);
      T* by_columns = card.workspace.matrix.hold<T>(entries);
      card.send_staged(by_columns, next, count * row_bytes);
      launch_each(transpose<T>, entries, by_columns, count, matrix.columns, place);
    });
    stage.release();
  }
}

RowStore::RowStore(Card& card, const RowStore& whole, const Selection& selection)
    : stored_(whole.stored_), values_(whole.values_) {
  const StoredRows& all = whole.stored_;
  Index count = std::ssize(selection.rows);
  Index* places = card.upload(selection.rows, places_);
  if (selection.rows.empty()) {
    const OnSide side{selection.fold, selection.held_out};
    count = thrust::count_if(thrust::device, all.folds, all.folds + all.rows, side);
    places = places_.hold<Index>(count);
    const thrust::counting_iterator<Index> row(0);
    if (count > 0) thrust::copy_if(thrust::device, row, row + all.rows, all.folds, places, side);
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
  stored_ = {all.values, all.single, count, all.columns, places, target, weights, offsets};
  stored_.clusters = clusters;
}

}  // namespace talweg::gpu
