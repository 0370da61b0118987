#include "core/dataset/device_rows.hpp"

#include "core/base/memory.hpp"
#include "core/dataset/backends.hpp"

namespace talweg {
namespace {

/// The rows or the columns of a matrix.
struct Axis {
  Index count;
  Index& stride;

  Index extent() const { return (count - 1) * std::abs(stride) + 1; }
  /// Of the lowest address.
  Index offset() const { return std::min<Index>((count - 1) * stride, 0); }
};

std::span<const double> copy_vector(std::span<const double> values, Accelerator& card, void* stream,
                                    std::vector<double>& storage) {
  storage.resize(values.size());
  const auto bytes = static_cast<Index>(values.size_bytes());
  if (bytes > 0) card.copy_to_host(storage.data(), values.data(), bytes, bytes, 1, stream);
  return storage;
}

}  // namespace

HostRows::HostRows(const RowBlock& original, Accelerator& card) : rows(original) {
  rows.columns = copy(original.columns, card);
  rows.targets = copy(original.targets, card);
  for (std::span<const double>* values : {&rows.target, &rows.weights, &rows.offsets})
    *values = copy_vector(*values, card, original.columns.stream, storage_.emplace_back());
}

// Each line along the shorter stride is copied as it lies, and the gaps between lines are left out.
MatrixView HostRows::copy(MatrixView matrix, Accelerator& card) {
  const bool copies = matrix.on_device() && matrix.rows * matrix.columns > 0;
  void* const stream = matrix.stream;
  matrix = matrix.on_card(-1);
  if (!copies) return matrix;
  const Axis down{matrix.rows, matrix.row_stride};
  const Axis across{matrix.columns, matrix.column_stride};
  const bool by_rows = std::abs(across.stride) <= std::abs(down.stride);
  const Axis& line = by_rows ? across : down;
  const Axis& lines = by_rows ? down : across;

  const Index size = matrix.element_bytes();
  const char* lowest =
      static_cast<const char*>(matrix.data) + (line.offset() + lines.offset()) * size;
  const Index pitch = std::abs(lines.stride);
  const bool has_gaps = pitch > line.extent();
  const Index width = has_gaps ? line.extent() : line.extent() + lines.extent() - 1;
  const Index count = has_gaps ? lines.count : 1;
  require_memory(static_cast<double>(width * count * size), "a copy of the GPU's rows");
  std::vector<double>& values = storage_.emplace_back(width * count * size / 8 + 1);
  card.copy_to_host(values.data(), lowest, width * size, pitch * size, count, stream);
  if (has_gaps) lines.stride = lines.stride > 0 ? width : -width;
  matrix.data =
      reinterpret_cast<const char*>(values.data()) - (line.offset() + lines.offset()) * size;
  return matrix;
}

Design on_host(Design design) {
  const MatrixView& columns = design.rows.columns;
  if (!columns.on_device()) return design;
  struct Storage {
    std::shared_ptr<const void> original;  ///< Of any labels, which were on the host already.
    HostRows copy;

    Storage(const Design& whole, Accelerator& card)
        : original(whole.storage), copy(whole.rows, card) {}
  };
  const auto storage =
      std::make_shared<Storage>(design, *borrow_cuda(columns.device)->accelerator());
  design.rows = storage->copy.rows;
  design.storage = storage;
  return design;
}

HostVectors::HostVectors(const RowBlock& original) : rows(original) {
  if (!original.columns.on_device()) return;
  rows.columns.columns = 0;
  copy_ = std::make_shared<HostRows>(rows, *borrow_cuda(original.columns.device)->accelerator());
  rows = copy_->rows;
  rows.columns = original.columns;
}

void Design::for_each_block(const BlockVisitor& visit) const {
  constexpr Index kBlockEntries = Index{1} << 22;
  if (stream) return stream->for_each(visit);
  if (!rows.columns.on_device()) return visit(rows);
  const std::shared_ptr<Backend> card = borrow_cuda(rows.columns.device);
  const Index all = rows.columns.rows;
  const Index at_once = std::max<Index>(kBlockEntries / (rows.columns.columns + 1), 1024);
  for (Index first = 0; first < all; first += at_once)
    visit(HostRows(rows.slice(first, std::min(at_once, all - first)), *card->accelerator()).rows);
}

}  // namespace talweg
