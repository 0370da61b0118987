#pragma once

#include <algorithm>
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

  /// Unless it is null, the rows are compressed, and there are no strides. See `compressed_rows`.
  const Index* row_starts = nullptr;

  template <class T>
  static MatrixView by_rows(const T* values, Index rows, Index columns) {
    return {values, precision_of(values), rows, columns, columns, 1};
  }

  template <class T>
  static MatrixView by_columns(const T* values, Index rows, Index columns) {
    return {values, precision_of(values), rows, columns, 1, rows};
  }

  /// Compressed sparse rows (CSR). Row i has the entries from row_starts[i] up to
  /// row_starts[i + 1], each with a value and the number of its column. Those rise along a row.
  template <class T>
  static MatrixView compressed_rows(const T* values, const std::int32_t* column_numbers,
                                    const Index* row_starts, Index rows, Index columns) {
    MatrixView view{values, precision_of(values), rows, columns};
    view.places = column_numbers;
    view.row_starts = row_starts;
    return view;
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

  bool compressed() const { return row_starts != nullptr && columns > 0; }
  bool sparse() const { return compressed() || (slots > 0 && columns > 0); }

  /// How many values a row stores, on average. A compressed matrix that has no rows, and only shows
  /// a stream's columns, has that in `slots`.
  Index row_entries() const {
    if (compressed() && rows > 0) return (row_starts[rows] - row_starts[0]) / rows + 1;
    return sparse() ? slots : columns;
  }

  Index row_bytes() const { return row_entries() * (element_bytes() + (sparse() ? 4 : 0)); }

  /// Where a column's values, or its slot's, start in `data`.
  Index offset_of(Index column) const {
    if (column_starts != nullptr) return column_starts[column];
    return (slots > 0 ? slot_of[column] : column) * column_stride;
  }

  /// Calls `function` with a function that gives the column's value in a row.
  template <class Function>
  decltype(auto) visit_column(Index column, Function&& function) const {
    const Index offset = compressed() ? 0 : offset_of(column);
    if (sparse()) {
      return function([=, *this](Index row) {
        if (compressed()) return compressed_value(row, column);
        const Index at = offset + row * row_stride;
        return static_cast<const double*>(data)[at] * static_cast<double>(places[at] == column);
      });
    }
    return visit([&](const auto* values) {
      return function(
          [=, stride = row_stride](Index row) -> double { return values[offset + row * stride]; });
    });
  }

  /// Calls function(column, value) with each value that a row of a sparse matrix stores.
  template <class Function>
  void visit_row(Index row, Function&& function) const {
    const Index first = compressed() ? row_starts[row] : row * row_stride;
    const Index step = compressed() ? 1 : column_stride;
    const Index count = compressed() ? row_starts[row + 1] - first : slots;
    visit([&](const auto* values) {
      for (Index at = first; at < first + count * step; at += step) {
        if (places[at] >= 0) function(Index{places[at]}, static_cast<double>(values[at]));
      }
    });
  }

  double operator()(Index row, Index column) const {
    return visit_column(column, [row](auto value) { return value(row); });
  }

  /// Rows [first, first + count).
  MatrixView slice(Index first, Index count) const {
    MatrixView part = *this;
    if (row_starts != nullptr) part.row_starts += first;
    if (data != nullptr)
      part.data = static_cast<const char*>(data) + first * row_stride * element_bytes();
    if (places != nullptr) part.places += first * row_stride;
    part.rows = count;
    return part;
  }

  Index element_bytes() const { return precision == Precision::float32 ? 4 : 8; }

 private:
  double compressed_value(Index row, Index column) const {
    const std::int32_t* end = places + row_starts[row + 1];
    const std::int32_t* found = std::lower_bound(places + row_starts[row], end, column);
    if (found == end || *found != column) return 0;
    return visit([&](const auto* values) -> double { return values[found - places]; });
  }

  static Precision precision_of(const double*) { return Precision::float64; }
  static Precision precision_of(const float*) { return Precision::float32; }
};

}  // namespace talweg
