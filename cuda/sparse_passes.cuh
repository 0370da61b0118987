#pragma once

#include <utility>

#include "cuda/reduce.cuh"
#include "cuda/row_kernels.cuh"
#include "cuda/sparse_kernels.cuh"
#include "talweg/backend/anchored_terms.hpp"

namespace talweg::gpu {
namespace {

/// The passes whose cost goes with the entries of sparse rows. A view that is given to one must be
/// of the basis that was last set.
class SparsePasses {
 public:
  SparsePasses(Card& card, const CompressedMatrix& matrix, const StoredRows& stored)
      : card_(card), matrix_(matrix), rows_(stored.rows), view_{.by_columns = matrix.by_columns} {
    if (stored.places == nullptr) return;
    auto* first_copies = copies_.hold<Index>(matrix.rows + 1);
    launch_each(find_first_copies, matrix.rows + 1, stored.places, rows_, matrix.rows,
                first_copies);
    view_.first_copies = first_copies;
  }

  void set_basis(const Basis& basis) {
    constexpr Index kEntriesForThread = 32;
    constexpr Index kMaxThreads = 4096;  // Of one term, whose parts one thread then adds.
    if (basis.terms == terms_) return;
    terms_.clear();
    const std::vector<Index>& starts = matrix_.column_starts;
    const Index columns = std::ssize(starts) - 1;
    const AnchoredTerms anchored(basis, columns);
    std::vector<Index> first_threads{0};
    first_threads.reserve(basis.size() + 1);
    for (const std::int32_t anchor : anchored.anchors) {
      const Index entries = anchor == columns ? rows_ : starts[anchor + 1] - starts[anchor];
      first_threads.push_back(first_threads.back() +
                              std::min(divide_up(entries, kEntriesForThread), kMaxThreads));
    }
    view_.anchors = card_.upload(anchored.anchors, lists_[0]);
    view_.starts = card_.upload(anchored.starts, lists_[1]);
    view_.terms = card_.upload(anchored.terms, lists_[2]);
    view_.first_threads = card_.upload(first_threads, lists_[3]);
    threads_ = first_threads.back();
    terms_ = basis.terms;
  }

  template <class Number>
  void enqueue_by_row(const RowsView& rows, const Number* coefficients, Number* sums) const {
    launch_each(sum_along_rows<Number>, rows_, with(rows), coefficients, sums);
  }

  template <class Summand, class State = Summand::State>
  std::vector<State> by_term(const RowsView& rows, Summand summand) const {
    State* totals = card_.workspace.results.hold<State>(rows.size);
    enqueue_by_term(rows, summand, totals);
    return download(totals, rows.size);
  }

  /// As the dense one. For the loss, the view must have room for its margins.
  void enqueue_gradient(const RowsView& rows, const double* coefficients, PartTotals to) const {
    auto* slopes = card_.workspace.slopes.hold<double>(rows_);
    enqueue_by_row(rows, coefficients, slopes);
    launch_each(finish_margins, rows_, rows, slopes);
    enqueue_by_term(rows, ProductWith<double>{slopes}, to.totals);
    if (to.last != nullptr) enqueue_reduction(card_, LossOfRow{rows}, 1, rows_, to.last);
  }

  /// Of all the used rows.
  std::vector<Range> ranges(RowsView rows, std::span<const Index> columns) {
    Basis basis{{Term{}}};
    basis.terms.reserve(columns.size() + 1);
    for (const Index column : columns) basis.terms.push_back({kNone, std::max<Index>(column, 0)});
    set_basis(basis);
    rows.terms = card_.terms_of(basis);
    rows.size = basis.size();
    const std::vector<EntryRange::State> stored = by_term(rows, EntryRange{});
    std::vector<Range> found(columns.size());
    for (std::size_t k = 0; k < columns.size(); ++k) {
      found[k] = stored[k + 1].range;
      if (stored[k + 1].count < stored[0].count) found[k] += {0, 0};
      if (columns[k] != kTargetColumn) continue;
      const Index* target = card_.upload(columns.subspan(k, 1), card_.workspace.arguments);
      found[k] = reduce(card_, RangeOf{rows, target, 1}, 1, rows_)[0];
    }
    return found;
  }

  /// Of rows that have w ℓ″ as their weights.
  LevelGram level_gram(const RowsView& rows, std::span<const Index> border) const {
    const Index width = std::ssize(border);
    LevelGram gram{std::vector<double>(rows.size * (width + 1)), level_pairs(rows, border)};
    auto* weighted = card_.workspace.slopes.hold<double>(rows_);
    for (Index k = 0; k < width; ++k) {
      launch_each(write_weighted_term, rows_, rows, border[k], weighted);
      const std::vector<double> products = by_term(rows, ProductWith<double>{weighted});
      for (Index j = 0; j < rows.size; ++j) gram.by_term[j * (width + 1) + k] = products[j];
    }
    const auto moments = by_term(rows, EntryMoments<double>{});
    for (Index j = 0; j < rows.size; ++j)
      gram.by_term[j * (width + 1) + width] = moments[j].squares;
    return gram;
  }

 private:
  SparseView with(const RowsView& rows) const {
    SparseView view = view_;
    view.rows = rows;
    return view;
  }

  template <class Summand, class State>
  void enqueue_by_term(const RowsView& rows, Summand summand, State* totals) const {
    State* parts = card_.workspace.gradient_parts.hold<State>(threads_);
    launch_each(sum_down_columns<Summand>, threads_, with(rows), summand, threads_, parts);
    launch_each(add_term_parts<State>, rows.size, view_.first_threads, rows.size, parts, totals);
  }

  std::vector<LevelPair> level_pairs(const RowsView& rows, std::span<const Index> border) const {
    Workspace& space = card_.workspace;
    std::vector<char> flags(rows.size);
    for (const Index j : border) flags[j] = 1;
    const char* in_border = card_.upload(flags, space.arguments);
    auto* counts = space.parts.hold<Index>(rows_);
    launch_each(write_level_pairs, rows_, with(rows), in_border, counts, nullptr);
    std::vector<Index> starts = download(counts, rows_);
    Index total = 0;
    for (Index& start : starts) {
      if (start < 0 || start > rows.size * rows.size)
        throw BackendError("it miscounted a row's levels");
      start = std::exchange(total, total + start);
    }
    if (total == 0) return {};
    auto* pairs = space.matrix.hold<LevelPair>(total);
    launch_each(write_level_pairs, rows_, with(rows), in_border, card_.upload(starts, space.parts),
                pairs);
    return download(pairs, total);
  }

  Card& card_;
  const CompressedMatrix& matrix_;
  Index rows_;
  SparseView view_;
  std::vector<Term> terms_;
  Index threads_ = 0;
  DeviceBuffer copies_;
  std::array<DeviceBuffer, 4> lists_;
};

}  // namespace
}  // namespace talweg::gpu
