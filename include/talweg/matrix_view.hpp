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

  template <class T>
  static MatrixView by_rows(const T* values, Index rows, Index columns) {
    return {values, precision_of(values), rows, columns, columns, 1};
  }

  template <class T>
  static MatrixView by_columns(const T* values, Index rows, Index columns) {
    return {values, precision_of(values), rows, columns, 1, rows};
  }

  /// Calls `function` with `data` as a `const double*` or a `const float*`.
  template <class Function>
  decltype(auto) visit(Function&& function) const {
    if (precision == Precision::float32) return function(static_cast<const float*>(data));
    return function(static_cast<const double*>(data));
  }

  double operator()(Index row, Index column) const {
    return visit([&](const auto* values) -> double {
      return values[row * row_stride + column * column_stride];
    });
  }

  /// Rows [first, first + count).
  MatrixView slice(Index first, Index count) const {
    MatrixView part = *this;
    if (data != nullptr)
      part.data = static_cast<const char*>(data) + first * row_stride * element_bytes();
    part.rows = count;
    return part;
  }

  Index element_bytes() const { return precision == Precision::float32 ? 4 : 8; }

 private:
  static Precision precision_of(const double*) { return Precision::float64; }
  static Precision precision_of(const float*) { return Precision::float32; }
};

}  // namespace talweg
