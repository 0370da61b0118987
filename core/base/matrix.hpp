#pragma once

#include <span>
#include <vector>

#include "talweg/backend/host_maths.hpp"
#include "talweg/backend/large_vector.hpp"

namespace talweg {

/// A dense matrix on the host, stored by columns.
struct DenseMatrix {
  DenseMatrix() = default;
  DenseMatrix(Index height, Index width)
      : rows(height), columns(width), values(large_vector<double>(height * width)) {}
  DenseMatrix(Index height, Index width, std::vector<double> entries)
      : rows(height), columns(width), values(std::move(entries)) {}

  Index rows = 0;
  Index columns = 0;
  std::vector<double> values;

  auto& operator[](this auto& self, Index i, Index j) { return self.values[j * self.rows + i]; }
  auto column(this auto& self, Index j) {
    return std::span(self.values).subspan(j * self.rows, self.rows);
  }
  MatrixView view() const { return MatrixView::by_columns(values.data(), rows, columns); }
  MatrixView transposed() const { return MatrixView::by_rows(values.data(), columns, rows); }
};

inline DenseMatrix product_of(const MatrixView& left, const MatrixView& right, int threads = 1) {
  DenseMatrix product(left.rows, right.columns);
  add_product(product.values.data(), 1, left, right, threads);
  return product;
}

}  // namespace talweg
