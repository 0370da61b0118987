#pragma once

#include "core/base/rounding.hpp"
#include "core/objective/sparse_columns.hpp"
#include "talweg/backend/host_maths.hpp"

namespace talweg {

/// A dense double-double matrix, stored by columns.
class ExtendedMatrix {
 public:
  ExtendedMatrix(Index rows, Index columns)
      : rows_(rows), columns_(columns), entries_(rows * columns) {}

  Index rows() const { return rows_; }
  Index columns() const { return columns_; }
  DoubleDouble* column(Index j) { return entries_.data() + j * rows_; }
  const DoubleDouble* column(Index j) const { return entries_.data() + j * rows_; }
  DoubleDouble& operator()(Index i, Index j) { return column(j)[i]; }
  DoubleDouble operator()(Index i, Index j) const { return column(j)[i]; }

 private:
  Index rows_;
  Index columns_;
  ExtendedVector entries_;
};

}  // namespace talweg
