#pragma once

#include <cstdint>

namespace talweg {

using Index = std::int64_t;

enum class Precision { float64, float32 };

/// A borrowed, read-only matrix. Strides count elements.
struct MatrixView {
  const void* data = nullptr;
  Precision precision = Precision::float64;
  Index rows = 0;
  Index columns = 0;
  Index row_stride = 0;
  Index column_stride = 0;

  /// A design with many levels is sparse: `data` has only this many contiguous float64 columns, and
  /// `places`, with the same strides, says which column each value belongs to, if any. Zero means
  /// dense.
  Index slots = 0;
  const std::int32_t* places = nullptr;
  const std::int32_t* slot_of = nullptr;  ///< The one slot that can hold each column.

  /// The CUDA card whose memory holds the values, which the host then cannot read, or −1.
  int device = -1;
  void* stream = nullptr;  ///< The cudaStream_t whose work so far makes them.

  /// Unless it is null, where each of some contiguous columns starts, from `data`. Those of a frame
  /// lie at no even distance.
  const Index* column_starts = nullptr;

  template <class T>
  static MatrixView by_rows(const T* values, Index rows, Index columns) {
    return {values, precision_of(values), rows, columns, columns, 1};
  }

  template <class T>
  static MatrixView by_columns(const T* values, Index rows, Index columns) {
    return {values, precision_of(values), rows, columns, 1, rows};
  }

  /// The same values, in a card's memory.
  MatrixView on_card(int card, void* made_on_stream = nullptr) const {
    MatrixView view = *this;
    view.device = card;
    view.stream = made_on_stream;
    return view;
  }

  bool on_device() const { return device >= 0; }

  /// Calls `function` with `data` as a `const double*` or a `const float*`.
  template <class Function>
  decltype(auto) visit(Function&& function) const {
    if (precision == Precision::float32) return function(static_cast<const float*>(data));
    return function(static_cast<const double*>(data));
  }

  bool sparse() const { return slots > 0 && columns > 0; }

  /// Where a column's values, or its slot's, start in `data`.
  Index offset_of(Index column) const {
    if (column_starts != nullptr) return column_starts[column];
    return (slots > 0 ? slot_of[column] : column) * column_stride;
  }

  /// Calls `function` with a function that gives the column's value in a row.
  template <class Function>
  decltype(auto) visit_column(Index column, Function&& function) const {
    const Index offset = offset_of(column);
    if (slots > 0) {
      return function([=, *this](Index row) {
        const Index at = offset + row * row_stride;
        return static_cast<const double*>(data)[at] * static_cast<double>(places[at] == column);
      });
    }
    return visit([&](const auto* values) {
      return function(
          [=, stride = row_stride](Index row) -> double { return values[offset + row * stride]; });
    });
  }

  double operator()(Index row, Index column) const {
    return visit_column(column, [row](auto value) { return value(row); });
  }

  /// Rows [first, first + count).
  MatrixView slice(Index first, Index count) const {
    MatrixView part = *this;
    if (data != nullptr)
      part.data = static_cast<const char*>(data) + first * row_stride * element_bytes();
    if (places != nullptr) part.places += first * row_stride;
    part.rows = count;
    return part;
  }

  Index element_bytes() const { return precision == Precision::float32 ? 4 : 8; }

 private:
  static Precision precision_of(const double*) { return Precision::float64; }
  static Precision precision_of(const float*) { return Precision::float32; }
};

}  // namespace talweg
