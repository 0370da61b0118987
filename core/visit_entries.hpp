#pragma once

#include <cstdlib>

#include "talweg/matrix_view.hpp"

namespace talweg {

/// Calls visit(row, column, value) for every entry, in the order in which memory holds them.
template <class Visit>
void visit_entries(const MatrixView& matrix, Visit visit) {
  matrix.visit([&](const auto* values) {
    const auto at = [&](Index row, Index column) {
      visit(row, column, values[row * matrix.row_stride + column * matrix.column_stride]);
    };
    if (std::abs(matrix.row_stride) <= std::abs(matrix.column_stride)) {
      for (Index column = 0; column < matrix.columns; ++column) {
        for (Index row = 0; row < matrix.rows; ++row) at(row, column);
      }
    } else {
      for (Index row = 0; row < matrix.rows; ++row) {
        for (Index column = 0; column < matrix.columns; ++column) at(row, column);
      }
    }
  });
}

}  // namespace talweg
