#pragma once

#include "cuda/rows_view.cuh"

// What `reduce` merges over the rows.
namespace talweg::gpu {
namespace {

/// Row k of a stretch, or kNone past its end.
TALWEG_DEVICE Index row_of_stretch(Index rows, Index stretches, Index stretch, Index k) {
  const Index row = rows * stretch / stretches + k;
  return row < rows * (stretch + 1) / stretches ? row : kNone;
}

struct CensusOf {
  using State = Census;
  RowsView rows;
  Index stretches;

  TALWEG_DEVICE Census operator()(Index stretch, Index k) const {
    const Index row = row_of_stretch(rows.stored.rows, stretches, stretch, k);
    if (row == kNone) return {};
    return Census::of(rows.loss, row, rows.value(row, kTargetColumn), rows.weight(row),
                      rows.offset(row));
  }
};

struct RangeOf {
  using State = Range;
  RowsView rows;
  const Index* columns;
  Index stretches;

  TALWEG_DEVICE Range operator()(Index output, Index k) const {
    const Index row = row_of_stretch(rows.stored.rows, stretches, output % stretches, k);
    if (row == kNone || !(rows.weight(row) > 0)) return {};
    const double value = rows.value(row, columns[output / stretches]);
    return {value, value};
  }
};

/// For Score and Extremes.
template <class Summary>
struct SummaryOf {
  using State = Summary;
  RowsView rows;

  TALWEG_DEVICE Summary operator()(Index, Index row) const {
    return Summary::of(rows.loss, rows.row(row));
  }
};

struct TotalsOf {
  using State = RowTotals;
  RowsView rows;

  TALWEG_DEVICE RowTotals operator()(Index, Index row) const {
    return RowTotals::of(rows.loss, rows.row(row), rows.target(row));
  }
};

/// The sum, over the terms, that makes a row's margin.
struct ExtendedMarginOf {
  RowsView rows;
  const DoubleDouble* coefficients;

  TALWEG_DEVICE DoubleDouble operator()(Index row, Index j) const {
    return rows.weight(row) > 0 ? rows.term<DoubleDouble>(row, j) * coefficients[j]
                                : DoubleDouble{};
  }
};

struct ExtendedGradientOf {
  using State = DoubleDouble;
  RowsView rows;
  const DoubleDouble* slopes;

  TALWEG_DEVICE DoubleDouble operator()(Index j, Index row) const {
    return rows.weight(row) > 0 ? rows.term<DoubleDouble>(row, j) * slopes[row] : DoubleDouble{};
  }
};

/// Σ w φ and Σ w φ².
template <class Number>
struct MomentsOf {
  struct State {
    Number sum;
    Number squares;

    TALWEG_DEVICE State& operator+=(const State& other) {
      sum += other.sum;
      squares += other.squares;
      return *this;
    }
  };

  RowsView rows;

  TALWEG_DEVICE State operator()(Index j, Index row) const {
    const double weight = rows.weight(row);
    if (!(weight > 0)) return {};
    const Number term = rows.term<Number>(row, j);
    return {term * weight, term * weight * term};
  }
};

}  // namespace
}  // namespace talweg::gpu
