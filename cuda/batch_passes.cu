// A batch's pass takes a chunk of rows at a time: their terms, cuBLAS's product with the
// coefficients, the loss in each row of each fit, and cuBLAS's product with those slopes.

#include "cuda/batch_passes.cuh"

#include "cuda/float32_maths.cuh"
#include "cuda/reduce.cuh"
#include "cuda/rows_view.cuh"

namespace talweg::gpu {
namespace {

TALWEG_SHARED double square_root(double a) { return sqrt(a); }

#include "talweg/backend/slots.inl"
#include "talweg/backend/small_fit.inl"

RowsView view_of(Card& card, const StoredRows& rows, const Basis& basis, LossFunction loss) {
  return {rows,   card.terms_of(basis), basis.size(), basis.target_shift, basis.target_scale, loss,
          nullptr};
}

/// Some rows, with each one's terms, margins and leverages as a column of a matrix.
template <class T>
struct Chunk {
  RowsView rows;
  RowsView targets;
  const BatchFit* fits;
  Index fit_count;
  Index first_row;  ///< Of the block, among all rows.
  Index first = 0;  ///< Of the chunk, in the block.
  Index count = 0;
  T* terms = nullptr;
  T* margins = nullptr;  ///< Without the offsets.
  const double* leverages = nullptr;
  Index leverage_count = 0;

  TALWEG_DEVICE Row at(Index fit, Index k) const {
    const BatchFit& own = fits[fit];
    const Index row = first + k;
    double weight = rows.weight(row);
    if (own.resample != 0) weight *= resample_count(own.resample, first_row + row);
    if (own.left_out != kNone && rows.stored.folds[row] == own.left_out) weight = 0;
    const double target = own.target == kNone
                              ? rows.target(row)
                              : RowsView::mapped<double>(targets.value(row, own.target),
                                                         own.target_shift, rows.target_scale);
    return {row, margins[k * fit_count + fit] + rows.offset(row), target, weight};
  }
};

template <class T>
__global__ void __launch_bounds__(kBlockSize, 1) write_terms(Chunk<T> chunk) {
  const Index at = thread_in_grid();
  const Index size = chunk.rows.size;
  if (at >= chunk.count * size) return;
  const Index row = chunk.first + at / size;
  chunk.terms[at] = static_cast<T>(
      chunk.rows.weight(row) > 0 ? chunk.rows.template term<double>(row, at % size) : 0);
}

template <class T>
__global__ void __launch_bounds__(kBlockSize, 1) write_slopes(Chunk<T> chunk) {
  const Index at = thread_in_grid();
  if (at >= chunk.count * chunk.fit_count) return;
  const Row row = chunk.at(at % chunk.fit_count, at / chunk.fit_count);
  if constexpr (std::is_same_v<T, double>) {
    chunk.margins[at] = weighted_loss(chunk.rows.loss, row.margin, row.target, row.weight).slope;
  } else {
    chunk.margins[at] =
        single::weighted_loss(chunk.rows.loss, static_cast<T>(row.margin),
                              static_cast<T>(row.target), static_cast<T>(row.weight))
            .slope;
  }
}

__global__ void __launch_bounds__(kBlockSize, 1) square_each(double* values, Index count) {
  const Index at = thread_in_grid();
  if (at < count) values[at] *= values[at];
}

struct BatchTotalsOf {
  Chunk<double> chunk;

  TALWEG_DEVICE RowTotals operator()(Index fit, Index k) const {
    const Row row = chunk.at(fit, k);
    return RowTotals::of(chunk.rows.loss, row, row.target);
  }
};

struct BatchScoreOf {
  Chunk<double> chunk;

  TALWEG_DEVICE BatchScore operator()(Index fit, Index k) const {
    Row row = chunk.at(fit, k);
    double leverage = 0;
    if (chunk.leverages != nullptr) {
      leverage = row.weight * chunk.leverages[k * chunk.leverage_count + chunk.fits[fit].leverage];
      row = {row.index, (row.margin - row.target) / (1 - leverage), 0, row.weight};
    }
    return {Score::of(chunk.rows.loss, row), leverage};
  }
};

/// result = leftᵀ × right, where their columns have `depth` entries.
template <class T>
void inner_products(Card& card, const T* left, Index left_columns, const T* right,
                    Index right_columns, Index depth, T* result) {
  card.blas.multiply<T>({left, depth, true}, {right, depth}, left_columns, right_columns, depth,
                        result);
}

/// Calls visit(chunk) once each chunk's terms and margins are queued.
template <class T, class Visit>
void for_each_chunk(Card& card, const RowStore& store, const Batch& batch, Visit visit) {
  Workspace& space = card.workspace;
  const Index size = batch.basis.size();
  const Index rows = store.stored().rows;
  const Index height = std::min(
      rows, std::max<Index>(Index{card.multiprocessors} * 131072 / (2 * size + batch.size()), 64));
  Chunk<T> chunk{view_of(card, store.stored(), batch.basis, batch.loss),
                 {store.targets()},
                 card.upload(batch.fits, space.arguments),
                 batch.size(),
                 batch.first_row};
  chunk.terms = space.matrix.hold<T>(height * size);
  chunk.margins = space.margins.hold<T>(height * batch.size());
  const T* coefficients = card.upload(
      std::vector<T>(batch.coefficients.begin(), batch.coefficients.end()), space.coefficients);
  for (; chunk.first < rows; chunk.first += height) {
    chunk.count = std::min(height, rows - chunk.first);
    launch_each(write_terms<T>, chunk.count * size, chunk);
    if (coefficients == nullptr) {
      zeroed(chunk.margins, chunk.count * batch.size());
    } else {
      inner_products(card, coefficients, batch.size(), chunk.terms, chunk.count, size,
                     chunk.margins);
    }
    visit(chunk);
  }
}

/// Each chunk's part is float32, and the parts are added in float64.
std::vector<double> float32_gradients(Card& card, const RowStore& rows, const Batch& batch) {
  const Index size = batch.basis.size();
  const Index count = batch.size();
  auto* part = card.workspace.grams.hold<float>(size * count);
  auto* gradients = card.workspace.gram_totals.hold<double>(size * count);
  for_each_chunk<float>(card, rows, batch, [&](const Chunk<float>& chunk) {
    launch_each(write_slopes<float>, chunk.count * count, chunk);
    card.blas.multiply<float>({chunk.terms, size}, {chunk.margins, count, true}, size, count,
                              chunk.count, part);
    enqueue_reduction(card, Parts<double, float>{part, size * count}, size * count, 1, gradients,
                      chunk.first > 0);
  });
  return download(gradients, size * count);
}

/// One thread's group.
struct ThreadRows {
  const RowsView& rows;
  const Index* list;
  Index first;
  Index count;

  TALWEG_DEVICE Index row(Index i) const { return list == nullptr ? first + i : list[first + i]; }
  TALWEG_DEVICE double term(Index i, Index j) const { return rows.term<double>(row(i), j); }
  TALWEG_DEVICE double weight(Index i) const { return rows.weight(row(i)); }
  TALWEG_DEVICE double target(Index i) const { return rows.target(row(i)); }
  TALWEG_DEVICE double offset(Index i) const { return rows.offset(row(i)); }
};

/// Neighbouring threads' slots are neighbours, so that a warp reads them at once.
__global__ void __launch_bounds__(kBlockSize, 1)
    fit_each_group(RowsView rows, SmallProblem problem, const Index* list, const GroupRows* groups,
                   Index count, double* slots, double* answers) {
  const Index group = thread_in_grid();
  if (group >= count) return;
  const ThreadRows own{rows, list, groups[group].first, groups[group].count};
  const Slots own_slots{slots + group, count};
  SmallFit<ThreadRows>(problem, own, own_slots).run();
  for (Index k = 0; k < problem.answer_size(); ++k)
    answers[group * problem.answer_size() + k] = own_slots[k];
}

}  // namespace

BatchSums evaluate_batch(Card& card, const RowStore& rows, const Batch& batch) {
  const Index size = batch.basis.size();
  const Index count = batch.size();
  if (batch.steers) return {float32_gradients(card, rows, batch), std::vector<RowTotals>(count)};
  double* gradients = zeroed(card.workspace.grams.hold<double>(size * count), size * count);
  auto* totals = card.workspace.results.hold<RowTotals>(count);
  for_each_chunk<double>(card, rows, batch, [&](const Chunk<double>& chunk) {
    if (batch.with_totals)
      enqueue_reduction(card, BatchTotalsOf{chunk}, count, chunk.count, totals, chunk.first > 0);
    launch_each(write_slopes<double>, chunk.count * count, chunk);
    card.blas.multiply<double>({chunk.terms, size}, {chunk.margins, count, true}, size, count,
                               chunk.count, gradients, true);
  });
  return {download(gradients, size * count),
          batch.with_totals ? download(totals, count) : std::vector<RowTotals>(count)};
}

std::vector<BatchScore> score_batch(Card& card, const RowStore& rows, const Batch& batch,
                                    const Leverages& leverages) {
  Workspace& space = card.workspace;
  const Index size = batch.basis.size();
  const double* directions = card.upload(leverages.directions, space.grams);
  const double* factors = card.upload(leverages.factors, space.loss_parts);
  auto* scores = space.results.hold<BatchScore>(batch.size());
  for_each_chunk<double>(card, rows, batch, [&](Chunk<double> chunk) {
    if (factors != nullptr) {
      chunk.leverage_count = std::ssize(leverages.factors) / size;
      auto* squares = space.slopes.hold<double>(size * chunk.count);
      auto* each = space.gradient_parts.hold<double>(chunk.leverage_count * chunk.count);
      inner_products(card, directions, size, chunk.terms, chunk.count, size, squares);
      launch_each(square_each, size * chunk.count, squares, size * chunk.count);
      inner_products(card, factors, chunk.leverage_count, squares, chunk.count, size, each);
      chunk.leverages = each;
    }
    enqueue_reduction(card, BatchScoreOf{chunk}, batch.size(), chunk.count, scores,
                      chunk.first > 0);
  });
  return download(scores, batch.size());
}

std::vector<double> fit_groups(Card& card, const RowStore& rows, const SmallFits& fits) {
  Workspace& space = card.workspace;
  const SmallProblem& problem = fits.problem;
  const Index count = std::ssize(fits.groups);
  const Index at_once = std::min(count, Index{card.multiprocessors} * kBlockSize);
  const RowsView view = view_of(card, rows.stored(), fits.terms, problem.loss);
  const Index* list = card.upload(fits.rows, space.arguments);
  const GroupRows* groups = card.upload(fits.groups, space.coefficients);
  auto* slots = space.matrix.hold<double>(at_once * problem.slots());
  auto* answers = space.results.hold<double>(count * problem.answer_size());
  for (Index first = 0; first < count; first += at_once) {
    const Index now = std::min(at_once, count - first);
    launch_each(fit_each_group, now, view, problem, list, groups + first, now, slots,
                answers + first * problem.answer_size());
  }
  return download(answers, count * problem.answer_size());
}

}  // namespace talweg::gpu
