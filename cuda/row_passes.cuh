#pragma once

#include <optional>

#include "cuda/fused_launches.cuh"
#include "cuda/gram.cuh"
#include "cuda/sparse_passes.cuh"
#include "cuda/summands.cuh"

namespace talweg::gpu {
namespace {

/// A float32 Gram matrix has the moments' float64 diagonal, and with an intercept their first row.
inline void merge_moments(Sums& sums, bool intercept) {
  const Index size = std::ssize(sums.term_sums);
  for (Index j = 0; j < size && intercept; ++j)
    sums.gram[j] = sums.gram[j * size] = sums.term_sums[j].hi;
  sums.term_sums.clear();
  sums.term_squares.clear();
}

/// The passes from which answers about the rows are made. It remembers the margins and curvatures
/// of its last point. Each call must be inside Card::run.
class RowPasses : public ResidentRows {
 public:
  RowPasses(Card& card, RowStore store) : card_(card), store_(std::move(store)) {
    if (store_.sparse() != nullptr) sparse_.emplace(card, *store_.sparse(), store_.stored());
  }

  Index rows() const final { return store_.stored_so_far().rows; }

 protected:
  Workspace& space() const { return card_.workspace; }
  Index stored_columns() const { return store_.stored_so_far().columns; }

  void count_read(const Basis& basis, Index times = 1) const {
    card_.usage.count_read(static_cast<double>(rows()) * static_cast<double>(times), basis,
                           stored_columns());
  }

  RowsView bare_view() const { return {store_.stored(), nullptr, 0, 0, 1, {}, nullptr}; }

  RowsView view_at(const Point& point) {
    store_.send_up_to(rows());
    return view_so_far(point);
  }

  /// As RowStore::stored_so_far.
  RowsView view_so_far(const Point& point) {
    const Basis& basis = point.basis;
    if (sparse_) sparse_->set_basis(basis);
    RowsView view{store_.stored_so_far(),       card_.terms_of(basis), basis.size(),
                  basis.target_shift,           basis.target_scale,    point.loss,
                  margins_.hold<double>(rows())};
    if (point.homogeneous) view.stored.offsets = nullptr;
    if (point.homogeneous && point.loss.kind == Loss::squared) {
      view.stored.target = nullptr;
      view.target_shift = 0;
    }
    return view;
  }

  /// The same terms and weights with another target, leaving the margins that are remembered.
  RowsView least_squares_view(RowsView view, const double* target) const {
    view.stored.target = target;
    view.stored.offsets = nullptr;
    view.target_shift = 0;
    view.loss = {};
    view.margins = space().margins.hold<double>(rows());
    return view;
  }

  RowsView view_with_margins(const Point& point) {
    const RowsView view = view_at(point);
    if (margins_point_ && margins_point_->is(point)) return view;
    margins_point_.reset();
    point.arithmetic == Arithmetic::double_double ? enqueue_extended_margins(view, point)
                                                  : enqueue_fused_pass(view, point);
    margins_point_.emplace(point);
    return view;
  }

  /// The rows with w ℓ″ as their weights.
  RowsView weighted_by_curvature(const Point& point) {
    RowsView view = view_at(point);
    if (point.loss.kind == Loss::squared) return view;
    auto* curvatures = curvatures_.hold<double>(rows());
    if (!curvatures_point_ || !curvatures_point_->is(point)) {
      curvatures_point_.reset();
      launch_each(write_curvatures, rows(), view_with_margins(point), curvatures);
      curvatures_point_.emplace(point);
    }
    view.stored.weights = curvatures;
    return view;
  }

  /// The margins, the totals and the gradient.
  Sums sweep(const RowsView& view, const Point& point) {
    Sums sums;
    if (point.arithmetic == Arithmetic::double_double) {
      enqueue_extended_margins(view, point);
      count_read(point.basis);
      const DoubleDouble* slopes = space().slopes.hold<DoubleDouble>(rows());
      sums.gradient = sparse_ ? sparse_->by_term(view, ProductWith<DoubleDouble>{slopes})
                              : reduce(card_, ExtendedGradientOf{view, slopes}, view.size, rows());
    } else {
      enqueue_fused_pass(view, point);
      sums.gradient = to_extended(download(space().results.hold<double>(view.size), view.size));
    }
    sums.totals = reduce(card_, TotalsOf{view}, 1, rows())[0];
    return sums;
  }

  /// As ResidentRows::evaluate.
  Sums sums_at(const Point& point, Curvature curvature) {
    margins_point_.reset();
    const bool at_once = !sparse_ && curvature.order != SecondOrder::none &&
                         std::max(point.arithmetic, curvature.arithmetic) == Arithmetic::float64 &&
                         FusedPass::takes_columns(point.basis, stored_columns());
    if (at_once) return sweep_with_curvature(point, curvature);
    // Squared loss's needs no margins, and so can begin while the rows are still on their way.
    const bool curvature_first = point.loss.kind == Loss::squared;
    Sums sums = curvature_first ? second_order(view_so_far(point), point.basis, curvature) : Sums{};
    sums += sweep(view_at(point), point);
    margins_point_.emplace(point);
    if (!curvature_first && curvature.order != SecondOrder::none)
      sums += second_order(weighted_by_curvature(point), point.basis, curvature);
    return sums;
  }

  Card& card_;
  RowStore store_;
  std::optional<SparsePasses> sparse_;  ///< It has the basis of the last view.

 private:
  /// The same and the curvature, from one read of the rows.
  Sums sweep_with_curvature(const Point& point, Curvature curvature) {
    const RowsView view = view_so_far(point);
    const Index size = view.size;
    const double* coefficients = upload_coefficients(point);
    auto* totals = space().moments.hold<double>(3 * size);
    const auto enqueue = [&](Index first, Index count, WeightedTerms weighted) {
      store_.send_up_to(first + count);
      const Index blocks = blocks_for(card_, count, size);
      auto* parts = space().gradient_parts.hold<double>(blocks * 3 * size);
      launch(view.stored.single ? sum_rows_and_moments<float> : sum_rows_and_moments<double>,
             blocks, kBlockSize, view.up_to(first + count), first, coefficients, weighted, parts);
      enqueue_sum(parts, blocks, 3 * size, {totals, 3 * size}, first > 0);
    };
    Sums sums;
    if (curvature.order == SecondOrder::gram) {
      sums.gram = rounded_gram(
          card_, rows(), size, curvature.arithmetic,
          [&]<class T>(Index first, Index count, Index stride, T* matrix) {
            enqueue(first, count, {matrix, std::is_same_v<T, float>, stride});
          },
          [&] { return download(totals + 2 * size, size); });
    } else {
      for (Index first = 0; first < rows(); first += rows_in_launch(card_, size))
        enqueue(first, std::min(rows_in_launch(card_, size), rows() - first), {});
    }
    const ExtendedVector all = to_extended(download(totals, 3 * size));
    sums.gradient.assign(all.begin(), all.begin() + size);
    if (sums.gram.empty() || curvature.arithmetic == Arithmetic::float32) {
      sums.term_sums.assign(all.begin() + size, all.begin() + 2 * size);
      sums.term_squares.assign(all.begin() + 2 * size, all.end());
      if (!sums.gram.empty()) merge_moments(sums, point.basis.intercept());
    }
    sums.totals = reduce(card_, TotalsOf{view}, 1, rows())[0];
    count_read(point.basis);
    margins_point_.emplace(point);
    return sums;
  }

  /// Of rows that have w ℓ″ as their weights, and may not all have been sent.
  Sums second_order(const RowsView& weighted, const Basis& basis, Curvature curvature) {
    if (curvature.order == SecondOrder::none) return {};
    count_read(basis);
    const TermSource terms{weighted};
    if (curvature.order == SecondOrder::moments ||
        curvature.arithmetic == Arithmetic::double_double) {
      store_.send_up_to(rows());
      return curvature.order == SecondOrder::gram
                 ? gram_of(card_, terms, rows(), weighted.size, curvature.arithmetic)
             : curvature.arithmetic == Arithmetic::double_double ? moments<DoubleDouble>(weighted)
                                                                 : moments<double>(weighted);
    }
    Sums sums;
    std::vector<double> gram = rounded_gram(
        card_, rows(), weighted.size, curvature.arithmetic,
        [&](Index first, Index count, Index stride, auto* matrix) {
          store_.send_up_to(first + count);
          writer_of(terms, weighted.size)(first, count, stride, matrix);
        },
        [&] {
          count_read(basis);
          sums = moments<double>(weighted);
          return to_double(sums.term_squares);
        });
    sums.gram = std::move(gram);
    merge_moments(sums, basis.intercept());
    return sums;
  }

  const double* upload_coefficients(const Point& point) {
    std::vector<double> coefficients = to_double(point.coefficients);
    coefficients.resize(point.basis.size());
    return card_.upload(coefficients, space().coefficients);
  }

  /// Leaves the gradient among the results.
  void enqueue_fused_pass(const RowsView& view, const Point& point) {
    const double* coefficients = upload_coefficients(point);
    const PartTotals to{space().results.hold<double>(view.size), view.size};
    sparse_ ? sparse_->enqueue_gradient(view, coefficients, to)
            : enqueue_gradient(card_, view, FusedPass::suiting(point.basis, view), coefficients,
                               nullptr, to);
    count_read(point.basis);
  }

  /// Also leaves each row's w ℓ′ among the slopes.
  void enqueue_extended_margins(const RowsView& view, const Point& point) {
    auto* slopes = space().slopes.hold<DoubleDouble>(rows());
    const ExtendedMarginOf margin{view, card_.upload(point.coefficients, space().coefficients)};
    sparse_ ? sparse_->enqueue_by_row(view, margin.coefficients, slopes)
            : enqueue_reduction(card_, margin, rows(), std::ssize(point.coefficients), slopes);
    launch_each(finish_extended_margins, rows(), view, slopes);
    count_read(point.basis, point.coefficients.empty() ? 0 : 1);
  }

  template <class Number>
  Sums moments(const RowsView& view) {
    Sums sums;
    for (const auto& term : sparse_ ? sparse_->by_term(view, EntryMoments<Number>{})
                                    : reduce(card_, MomentsOf<Number>{view}, view.size, rows())) {
      sums.term_sums.push_back(DoubleDouble{term.sum});
      sums.term_squares.push_back(DoubleDouble{term.squares});
    }
    return sums;
  }

  std::optional<SavedPoint> margins_point_;
  DeviceBuffer margins_;
  std::optional<SavedPoint> curvatures_point_;
  DeviceBuffer curvatures_;
};

}  // namespace
}  // namespace talweg::gpu
