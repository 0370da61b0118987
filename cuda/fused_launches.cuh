#pragma once

#include "cuda/row_kernels.cuh"

// Which fused pass suits a basis, and how it is cut into blocks and launches.
namespace talweg::gpu {
namespace {

/// The fused pass for one basis.
struct FusedPass {
  void (*sum)(RowsView, Index, const double*, const RunProgress*, double*);
  void (*burst)(RowsView, BatchView, Index);

  static FusedPass suiting(const Basis& basis, const RowsView& rows) {
    bool canonical = false;
    TALWEG_WITH_FAMILY(rows.loss.kind, canonical = F::kTraits.canonical);
    return (rows.stored.single ? for_basis<float> : for_basis<double>)(basis, rows.stored.columns,
                                                                       canonical);
  }

  template <class Pass>
  static FusedPass of() {
    return {sum_rows<Pass>, burst_over_rows<Pass>};
  }

  template <class T>
  static FusedPass for_basis(const Basis& basis, Index columns, bool canonical) {
    const Index size = basis.size();
    if (basis.chain() && size <= 16) return of<RegisterPass<ChainTerms<T, 16>>>();
    if (basis.chain() && size <= 32) return of<RegisterPass<ChainTerms<T, 32>>>();
    if (size > ProductTerms::kMostTerms) return of<WidePass>();
    if (!takes_columns(basis, columns)) return of<RegisterPass<ProductTerms>>();
    FusedPass pass = of<RegisterPass<ColumnTerms<T, 1>>>();
    if (size > 16)
      pass.sum = canonical ? sum_rows<RegisterPass<ColumnTerms<T, 4>, false, true>>
                           : sum_rows<RegisterPass<ColumnTerms<T, 4>>>;
    return pass;
  }

  /// ColumnTerms can make them.
  static bool takes_columns(const Basis& basis, Index columns) {
    return basis.size() <= ProductTerms::kMostTerms &&
           basis.size() == basis.first_slope() + columns && basis.linear();
  }
};

/// Enough to fill the card, each with enough entries to pay for its share of the sums.
inline Index blocks_for(const Card& card, Index count, Index size) {
  return std::clamp<Index>(std::min(count * size / 4096, count / kWarps), 1,
                           (size > 2048 ? 1 : 4) * Index{card.multiprocessors});
}

/// Toward the limit of a launch, a row's loss counts as a few terms.
inline Index work_of_row(Index size) { return size + 8; }

inline Index rows_in_launch(const Card& card, Index size) {
  return std::max<Index>(card.launch_limit / work_of_row(size), 1);
}

/// The loss follows the gradient.
inline void enqueue_gradient(Card& card, const RowsView& view, FusedPass pass,
                             const double* coefficients, const RunProgress* progress,
                             PartTotals to) {
  for (Index first = 0; first < view.stored.rows; first += rows_in_launch(card, view.size)) {
    const Index count = std::min(rows_in_launch(card, view.size), view.stored.rows - first);
    const Index blocks = blocks_for(card, count, view.size);
    auto* parts = card.workspace.gradient_parts.hold<double>(blocks * (view.size + 1));
    launch(pass.sum, blocks, kBlockSize, view.up_to(first + count), first, coefficients, progress,
           parts);
    enqueue_sum(parts, blocks, view.size + 1, to, first > 0);
  }
}

/// enqueue(coefficients, progress, to) must queue one run's gradient and loss.
template <class Enqueue>
void enqueue_steps(Card& card, const BatchView& batch, Index size, Index steps, Enqueue enqueue) {
  auto* losses = card.workspace.results.hold<double>(batch.runs);
  for (Index count = 0; count < steps; ++count) {
    for (Index k = 0; k < batch.runs; ++k)
      enqueue(batch.coefficients + k * size, batch.progress + k,
              PartTotals{batch.gradients + k * size, size, losses + k});
    launch(step_after_sums, batch.runs, kBlockSize, batch, losses);
  }
}

/// Nothing here waits for the device: a stopped run's kernels return at once.
inline void enqueue_burst(Card& card, const RowsView& view, FusedPass pass, const BatchView& batch,
                          Index steps) {
  const bool runs_fill_card = batch.runs >= card.multiprocessors;
  const Index work = view.stored.rows * work_of_row(view.size);
  if (work <= card.launch_limit / card.multiprocessors &&
      (runs_fill_card || view.stored.rows * view.size <= 32768)) {
    return in_short_launches(card, batch, steps, work, [&](const BatchView& some, Index count) {
      launch(pass.burst, some.runs, kBlockSize, view, some, count);
    });
  }
  enqueue_steps(card, batch, view.size, steps,
                [&](const double* coefficients, const RunProgress* progress, PartTotals to) {
                  enqueue_gradient(card, view, pass, coefficients, progress, to);
                });
}

}  // namespace
}  // namespace talweg::gpu
