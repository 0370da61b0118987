#pragma once

#include <cstdlib>

#include "talweg/matrix_view.hpp"

namespace talweg {

/// Calls visit(row, column, value) for every entry, in the order in which memory holds them.
template <class Visit>
void visit_entries(const MatrixView& matrix, Visit visit) {
  if (matrix.sparse() || std::abs(matrix.row_stride) <= std::abs(matrix.column_stride)) {
    for (Index column = 0; column < matrix.columns; ++column) {
      matrix.visit_column(column, [&](auto value) {
        for (Index row = 0; row < matrix.rows; ++row) visit(row, column, value(row));
      });
    }
    return;
  }
  matrix.visit([&](const auto* values) {
    for (Index row = 0; row < matrix.rows; ++row) {
      for (Index column = 0; column < matrix.columns; ++column)
        visit(row, column, values[row * matrix.row_stride + column * matrix.column_stride]);
    }
  });
}

/// The same, but it leaves out the zeros that a sparse matrix does not store.
template <class Visit>
void visit_stored_entries(const MatrixView& matrix, Visit visit) {
  if (!matrix.sparse()) return visit_entries(matrix, visit);
  for (Index row = 0; row < matrix.rows; ++row)
    matrix.visit_row(row, [&](Index column, double value) { visit(row, column, value); });
}

}  // namespace talweg
