#pragma once

#include "cuda/device_maths.cuh"
#include "cuda/row_store.cuh"

namespace talweg::gpu {
namespace {

/// The first of list[first, end) that is not below `wanted`, or `end`.
template <class T>
TALWEG_DEVICE Index first_not_below(const T* list, Index first, Index end, Index wanted) {
  while (first < end) {
    const Index middle = (first + end) / 2;
    if (list[middle] < wanted) {
      first = middle + 1;
    } else {
      end = middle;
    }
  }
  return first;
}

/// Stored rows with a basis and a loss, as kernels see them.
struct RowsView {
  StoredRows stored;
  const Term* terms;
  Index size;
  double target_shift;
  double target_scale;
  LossFunction loss;
  double* margins;  ///< Each row's, as Row has it. A pass writes them unless this is null.

  RowsView up_to(Index row) const {
    RowsView first = *this;
    first.stored.rows = row;
    return first;
  }

  /// Rows past the end have weight 0.
  TALWEG_DEVICE double weight(Index row) const {
    return row >= stored.rows ? 0 : stored.weights == nullptr ? 1 : stored.weights[row];
  }

  TALWEG_DEVICE Index place_of(Index row) const {
    return stored.places == nullptr ? row : stored.places[row];
  }

  template <class T>
  TALWEG_DEVICE const T* values_of(Index row) const {
    return static_cast<const T*>(stored.values) + place_of(row) * stored.row_stride;
  }

  TALWEG_DEVICE double value(Index row, Index column) const {
    if (column == kTargetColumn) return stored.target == nullptr ? 0 : stored.target[row];
    if (const CompressedLines& lines = stored.compressed; lines.starts != nullptr) {
      const Index end = lines.starts[place_of(row) + 1];
      const Index found = first_not_below(lines.places, lines.starts[place_of(row)], end, column);
      return found < end && lines.places[found] == column ? lines.values[found] : 0;
    }
    const Index at = column * stored.column_stride;
    return stored.single ? values_of<float>(row)[at] : values_of<double>(row)[at];
  }

  /// (x − shift) × scale, which is exact in double-double.
  template <class Number>
  static TALWEG_DEVICE Number mapped(double x, double shift, double scale) {
    if constexpr (std::is_same_v<Number, double>) {
      return mul_add(x, scale, -shift * scale);
    } else {
      return two_sum(x * scale, -shift * scale);
    }
  }

  /// Each thread makes its term from the stored columns, so that no term is stored.
  template <class Number>
  TALWEG_DEVICE Number term(Index row, Index j) const {
    Number product{1};
    for (Index k = j; k != kNone && terms[k].column != kNone; k = terms[k].parent) {
      const Number factor =
          mapped<Number>(value(row, terms[k].column), terms[k].shift, terms[k].scale);
      if (to_double(factor) == 0) return {};  // Even if the later factors overflowed.
      product = k == j ? factor : product * factor;
    }
    return product;
  }

  template <class Number = double>
  TALWEG_DEVICE Number target(Index row) const {
    return mapped<Number>(value(row, kTargetColumn), target_shift, target_scale);
  }

  TALWEG_DEVICE double offset(Index row) const {
    return stored.offsets == nullptr ? 0 : stored.offsets[row] * target_scale;
  }

  /// What a row's loss needs besides its terms. A pass loads them first, so that they arrive
  /// together.
  struct Observation {
    Index row;
    double weight = 0;
    double target = 0;
    double offset = 0;
  };

  TALWEG_DEVICE Observation observation(Index row) const {
    if (row >= stored.rows) return {row};
    return {row, weight(row), target(row), offset(row)};
  }

  /// Given the sum of a row's terms times their coefficients. One thread for each row `records` it.
  template <bool CanonicalOnly = false>
  TALWEG_DEVICE LossTerms loss_at(const Observation& seen, double sum, bool records) const {
    if (seen.row >= stored.rows) return {0, 0, 0};
    const double margin = sum + seen.offset;
    if (records && margins != nullptr)
      margins[seen.row] = loss.kind == Loss::squared ? margin - seen.target : margin;
    return weighted_loss<CanonicalOnly>(loss, margin, seen.target, seen.weight);
  }

  /// Once the margins are written.
  TALWEG_DEVICE Row row(Index index) const {
    return {index, margins[index], loss.kind == Loss::squared ? 0 : target(index), weight(index)};
  }
};

}  // namespace
}  // namespace talweg::gpu
