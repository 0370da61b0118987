#pragma once

#include "cuda/summands.cuh"

// Sums over sparse rows. A row's goes along the row, and a term's down its anchor's column, so that
// each has one order, and the same bits in every run.
namespace talweg::gpu {
namespace {

/// Rows with the AnchoredTerms of their basis.
struct SparseView {
  RowsView rows;
  CompressedLines by_columns;
  const std::int32_t* anchors;
  const std::int32_t* starts;
  const std::int32_t* terms;
  /// Term j is summed by the threads from first_threads[j] up to the next.
  const Index* first_threads;
  /// For a selection, where each stored row's copies start among its rows. Otherwise null.
  const Index* first_copies;

  /// Given its anchor's value.
  template <class Number>
  TALWEG_DEVICE Number term(Index row, Index j, double anchor) const {
    const Term& own = rows.terms[j];
    const bool plain = own.parent == kNone && own.column != kNone && own.shift == 0;
    return plain ? Number{anchor * own.scale} : rows.term<Number>(row, j);
  }

  /// Calls visit(j, value) for each term that may be other than zero.
  template <class Number, class Visit>
  TALWEG_DEVICE void for_each_term(Index row, Visit visit) const {
    const CompressedLines& lines = rows.stored.compressed;
    const Index end = lines.starts[rows.place_of(row) + 1];
    for (Index at = lines.starts[rows.place_of(row)]; at <= end; ++at) {
      const Index anchor = at < end ? lines.places[at] : rows.stored.columns;
      const double value = at < end ? lines.values[at] : 0;
      for (Index k = starts[anchor]; k < starts[anchor + 1]; ++k)
        visit(terms[k], term<Number>(row, terms[k], value));
    }
  }
};

__global__ void __launch_bounds__(kBlockSize, 1)
    find_first_copies(const Index* places, Index count, Index stored_rows, Index* first_copies) {
  const Index row = thread_in_grid();
  if (row <= stored_rows) first_copies[row] = first_not_below(places, 0, count, row);
}

/// Each row's terms times their coefficients, which are all zero if they are null.
template <class Number>
__global__ void __launch_bounds__(kBlockSize, 1)
    sum_along_rows(SparseView view, const Number* coefficients, Number* sums) {
  const Index row = thread_in_grid();
  if (row >= view.rows.stored.rows) return;
  Number sum{};
  if (coefficients != nullptr)
    view.for_each_term<Number>(row, [&](Index j, Number term) { sum += term * coefficients[j]; });
  sums[row] = sum;
}

/// Records each row's margin, given that sum, and leaves w ℓ′ in its place.
__global__ void __launch_bounds__(kBlockSize, 1) finish_margins(RowsView rows, double* sums) {
  const Index row = thread_in_grid();
  if (row < rows.stored.rows)
    sums[row] = rows.loss_at(rows.observation(row), sums[row], true).slope;
}

/// A term's threads take turns along its column. A Summand is given a used row, its weight, and the
/// term's value there.
template <class Summand, class State = Summand::State>
__global__ void __launch_bounds__(kBlockSize, 1)
    sum_down_columns(SparseView view, Summand summand, Index threads, State* parts) {
  const Index thread = thread_in_grid();
  if (thread >= threads) return;
  const RowsView& rows = view.rows;
  const Index j = first_not_below(view.first_threads, 0, rows.size, thread + 1) - 1;
  const Index step = view.first_threads[j + 1] - view.first_threads[j];
  const Index anchor = view.anchors[j];
  const bool everywhere = anchor == rows.stored.columns;
  const bool copied = !everywhere && view.first_copies != nullptr;
  const CompressedLines& lines = view.by_columns;
  const Index end = everywhere ? rows.stored.rows : lines.starts[anchor + 1];
  State total{};
  for (Index at = (everywhere ? 0 : lines.starts[anchor]) + thread - view.first_threads[j];
       at < end; at += step) {
    const Index stored = everywhere ? at : lines.places[at];
    const double value = everywhere ? 0 : lines.values[at];
    const Index last = copied ? view.first_copies[stored + 1] : stored + 1;
    for (Index row = copied ? view.first_copies[stored] : stored; row < last; ++row) {
      if (const double weight = rows.weight(row); weight > 0)
        total += summand(row, weight, view.term<typename Summand::Number>(row, j, value));
    }
  }
  parts[thread] = total;
}

template <class State>
__global__ void __launch_bounds__(kBlockSize, 1)
    add_term_parts(const Index* first_threads, Index size, const State* parts, State* totals) {
  const Index j = thread_in_grid();
  if (j >= size) return;
  State total{};
  for (Index k = first_threads[j]; k < first_threads[j + 1]; ++k) total += parts[k];
  totals[j] = total;
}

/// Σ u φ, given each row's u.
template <class T>
struct ProductWith {
  using Number = T;
  using State = T;
  const T* by_row;

  TALWEG_DEVICE T operator()(Index row, double, T term) const { return term * by_row[row]; }
};

template <class T>
struct EntryMoments {
  using Number = T;
  using State = MomentsOf<T>::State;

  TALWEG_DEVICE State operator()(Index, double weight, T term) const {
    return {term * weight, term * weight * term};
  }
};

struct EntryRange {
  using Number = double;
  struct State {
    Range range;
    Index count = 0;

    TALWEG_DEVICE State& operator+=(const State& other) {
      range += other.range;
      count += other.count;
      return *this;
    }
  };

  TALWEG_DEVICE State operator()(Index, double, double term) const { return {{term, term}, 1}; }
};

struct LossOfRow {
  RowsView rows;

  TALWEG_DEVICE double operator()(Index, Index row) const { return TotalsOf{rows}(0, row).loss; }
};

__global__ void __launch_bounds__(kBlockSize, 1)
    write_weighted_term(RowsView rows, Index j, double* values) {
  const Index row = thread_in_grid();
  if (row < rows.stored.rows) values[row] = rows.weight(row) * rows.term<double>(row, j);
}

/// Writes each row's pairs of levels from its start on, or with no `pairs`, only their count there.
__global__ void __launch_bounds__(kBlockSize, 1)
    write_level_pairs(SparseView view, const char* in_border, Index* starts, LevelPair* pairs) {
  const Index row = thread_in_grid();
  if (row >= view.rows.stored.rows) return;
  const double weight = view.rows.weight(row);
  Index next = pairs == nullptr ? 0 : starts[row];
  view.for_each_term<double>(row, [&](Index first, double a) {
    if (in_border[first] != 0) return;
    view.for_each_term<double>(row, [&](Index second, double b) {
      if (second <= first || in_border[second] != 0) return;
      if (pairs != nullptr)
        pairs[next] = {static_cast<std::int32_t>(first), static_cast<std::int32_t>(second),
                       weight * a * b};
      ++next;
    });
  });
  if (pairs == nullptr) starts[row] = next;
}

}  // namespace
}  // namespace talweg::gpu
