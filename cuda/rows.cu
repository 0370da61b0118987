// Each question about the rows, and the GPU's kernels that answer it.

#include <optional>

#include "cuda/batch_passes.cuh"
#include "cuda/gram.cuh"
#include "cuda/residents.cuh"
#include "cuda/row_kernels.cuh"
#include "cuda/sandwich.cuh"
#include "cuda/summands.cuh"

namespace talweg::gpu {
namespace {

/// The fused pass for one basis.
struct FusedPass {
  void (*sum)(RowsView, Index, const double*, const RunProgress*, double*);
  void (*burst)(RowsView, BatchView, Index);

  template <class Pass>
  static FusedPass of() {
    return {sum_rows<Pass>, burst_over_rows<Pass>};
  }

  template <class T>
  static FusedPass for_basis(const Basis& basis, Index columns) {
    const Index size = basis.size();
    if (basis.chain() && size <= 16) return of<RegisterPass<ChainTerms<T, 16>>>();
    if (basis.chain() && size <= 32) return of<RegisterPass<ChainTerms<T, 32>>>();
    if (size > ProductTerms::kMostTerms) return of<WidePass>();
    if (!takes_columns(basis, columns)) return of<RegisterPass<ProductTerms>>();
    FusedPass pass = of<RegisterPass<ColumnTerms<T, 1>>>();
    if (size > 16) pass.sum = sum_rows<RegisterPass<ColumnTerms<T, 4>>>;
    return pass;
  }

  /// ColumnTerms can make them.
  static bool takes_columns(const Basis& basis, Index columns) {
    return basis.size() <= ProductTerms::kMostTerms &&
           basis.size() == basis.first_slope() + columns && basis.linear();
  }
};

/// A float32 Gram matrix has the moments' float64 diagonal, and with an intercept their first row.
void merge_moments(Sums& sums, bool intercept) {
  const Index size = std::ssize(sums.term_sums);
  for (Index j = 0; j < size && intercept; ++j)
    sums.gram[j] = sums.gram[j * size] = sums.term_sums[j].hi;
  sums.term_sums.clear();
  sums.term_squares.clear();
}

/// As ResidentRows::gather.
std::vector<double> gather_from(const RowBlock& block, std::span<const Index> rows,
                                std::span<const Index> columns) {
  std::vector<double> values;
  for (const Index row : rows) {
    const double target = block.target.empty() ? 0 : block.target[row];
    for (const Index column : columns)
      values.push_back(column == kTargetColumn ? target : block.columns(row, column));
    values.push_back(block.weight(row));
  }
  return values;
}

class GpuRows final : public ResidentRows {
 public:
  GpuRows(Card& card, RowStore store) : card_(card), store_(std::move(store)) {}

  Index rows() const override { return store_.stored_so_far().rows; }

  std::unique_ptr<ResidentRows> select(const Selection& selection) override {
    auto part = card_.run(
        [&] { return std::make_unique<GpuRows>(card_, RowStore(card_, store_, selection)); });
    return part->rows() > 0 ? std::move(part) : nullptr;
  }

  std::vector<Census> census(Loss loss, Index stretches) override {
    return card_.run([&] {
      return reduce(
          card_, CensusOf{{store_.stored_so_far(), nullptr, 0, 0, 1, {loss}, nullptr}, stretches},
          stretches, divide_up(rows(), stretches));
    });
  }

  std::vector<Range> ranges(std::span<const Index> columns, Index stretches) override {
    card_.usage.count_read(static_cast<double>(rows()), std::ssize(columns), stored_columns());
    return card_.run([&] {
      const RangeOf range{bare_view(), card_.upload(columns, space().arguments), stretches};
      return reduce(card_, range, std::ssize(columns) * stretches, divide_up(rows(), stretches));
    });
  }

  std::vector<double> gather(std::span<const Index> rows, std::span<const Index> columns) override {
    if (const RowBlock* on_host = store_.unsent()) return gather_from(*on_host, rows, columns);
    return card_.run([&] {
      std::vector<Index> both(rows.begin(), rows.end());
      both.insert(both.end(), columns.begin(), columns.end());
      const Index* lists = card_.upload(both, space().arguments);
      const Index count = std::ssize(rows) * (std::ssize(columns) + 1);
      auto* values = space().results.hold<double>(count);
      launch_each(gather_values, count, bare_view(), lists, lists + rows.size(),
                  std::ssize(columns), count, values);
      return download(values, count);
    });
  }

  Sums evaluate(const Point& point, Curvature curvature) override {
    return card_.run([&] {
      margins_point_.reset();
      const bool at_once =
          curvature.order != SecondOrder::none &&
          std::max(point.arithmetic, curvature.arithmetic) == Arithmetic::float64 &&
          FusedPass::takes_columns(point.basis, stored_columns());
      if (at_once) return sweep_with_curvature(point, curvature);
      // Squared loss's needs no margins, and so can begin while the rows are still on their way.
      const bool curvature_first = point.loss.kind == Loss::squared;
      Sums sums =
          curvature_first ? second_order(view_so_far(point), point.basis, curvature) : Sums{};
      sums += sweep(view_at(point), point);
      margins_point_.emplace(point);
      if (!curvature_first && curvature.order != SecondOrder::none)
        sums += second_order(weighted_by_curvature(point), point.basis, curvature);
      return sums;
    });
  }

  Sums hessian_product(const Point& point, std::span<const DoubleDouble> vector) override {
    return card_.run([&] {
      return sweep(least_squares_view(weighted_by_curvature(point), nullptr),
                   {point.basis, vector, {}, point.arithmetic});
    });
  }

  Score score(const Point& point) override { return summary<Score>(point); }

  Extremes extremes(const Point& point) override { return summary<Extremes>(point); }

  std::vector<std::uint64_t> histogram(const Point& point, const RadixDigit& digit) override {
    return card_.run([&] {
      const RowsView view = view_with_margins(point);
      const auto bins = static_cast<Index>(digit.bins());
      std::uint64_t* counts = zeroed(space().results.hold<std::uint64_t>(bins), bins);
      launch_each(count_digits, rows(), view, digit, counts);
      return download(counts, bins);
    });
  }

  Likelihood likelihood(const Point& point, LikelihoodRule rule) override {
    return card_.run(
        [&] { return reduce(card_, LikelihoodOf{view_with_margins(point), rule}, 1, rows())[0]; });
  }

  /// It is the Gram matrix of the same terms under other weights.
  Meat meat(const Point& point, const MeatRequest& request) override {
    return card_.run([&] {
      RowsView view = view_with_margins(point);
      double* weights = leverages_at(point, request.root);
      Meat found{{}, reduce(card_, LeverageSummaryOf{view, request.rule, weights}, 1, rows())[0]};
      launch_each(write_meat_weights, rows(), view, request.rule, weights);
      view.stored.weights = weights;
      if (!request.vector.empty()) {
        found.sums = sweep(least_squares_view(view, nullptr),
                           {point.basis, request.vector, {}, request.arithmetic});
        return found;
      }
      count_read(point.basis);
      found.sums = gram_of(card_, TermSource{view}, rows(), view.size, request.arithmetic);
      return found;
    });
  }

  void add_cluster_scores(const Point& point, ClusterRange range, std::span<double> sums) override {
    count_read(point.basis);
    card_.run([&] { add_scores_by_cluster(card_, view_with_margins(point), range, sums); });
  }

  std::vector<double> leverages(const Point& point, InverseRoot root) override {
    return card_.run([&] { return download(leverages_at(point, root), rows()); });
  }

  std::vector<double> margins(const Point& point) override {
    return card_.run([&] { return download(view_with_margins(point).margins, rows()); });
  }

  std::vector<double> curvatures(const Point& point) override {
    return card_.run([&] {
      const double* values = weighted_by_curvature(point).stored.weights;
      return values == nullptr ? std::vector(rows(), 1.0) : download(values, rows());
    });
  }

  /// It is the gradient at zero of a least-squares fit to −u.
  ExtendedVector transposed_product(const Basis& basis, std::span<const double> by_row,
                                    Arithmetic arithmetic) override {
    return card_.run([&] {
      const Point zero{basis, {}, {}, arithmetic};
      RowsView view = least_squares_view(view_at(zero), card_.upload(by_row, space().arguments));
      view.target_scale = -1;
      return sweep(view, zero).gradient;
    });
  }

  Sums kernel(const Basis& basis, const TermScaling& scaling, Arithmetic arithmetic) override {
    count_read(basis);
    return card_.run([&] {
      const KernelSource source{view_at({basis, {}, {}}),
                                card_.upload(scaling.centres, space().coefficients),
                                card_.upload(scaling.factors, space().arguments)};
      return gram_of(card_, source, basis.size(), rows(), arithmetic);
    });
  }

  BatchSums evaluate_batch(const Batch& batch) override {
    count_read(batch.basis);
    return card_.run([&] { return gpu::evaluate_batch(card_, store_, batch); });
  }

  std::vector<BatchScore> score_batch(const Batch& batch, const Leverages& leverages) override {
    count_read(batch.basis);
    return card_.run([&] { return gpu::score_batch(card_, store_, batch, leverages); });
  }

  std::vector<double> fit_groups(const SmallFits& fits) override {
    card_.usage.rows_read += fits.row_count();
    return card_.run([&] { return gpu::fit_groups(card_, store_, fits); });
  }

  void advance(const Basis& basis, LossFunction loss, std::span<Run> runs, Index steps) override {
    if (runs.empty()) return;
    card_.run([&] {
      RowsView view = view_at({basis, {}, loss});
      view.margins = nullptr;
      enqueue_burst(view, fused_pass(basis), batch_.load(card_, runs), steps);
      count_read(basis, batch_.save(runs, steps));
    });
  }

  RowMargins margins_on_card(const Point& point) {
    const RowsView view = view_with_margins(point);
    return {rows(), view.margins, view.stored.target, view.stored.weights};
  }

 private:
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

  /// All zero for an empty root.
  double* leverages_at(const Point& point, InverseRoot root) {
    auto* values = leverages_.hold<double>(rows());
    if (root.rank == 0) return zeroed(values, rows());
    count_read(point.basis);
    enqueue_forms(card_, weighted_by_curvature(point), root, values);
    return values;
  }

  /// The margins, the totals and the gradient.
  Sums sweep(const RowsView& view, const Point& point) {
    Sums sums;
    if (point.arithmetic == Arithmetic::double_double) {
      enqueue_extended_margins(view, point);
      count_read(point.basis);
      sums.gradient =
          reduce(card_, ExtendedGradientOf{view, space().slopes.hold<DoubleDouble>(rows())},
                 view.size, rows());
    } else {
      enqueue_fused_pass(view, point);
      sums.gradient = to_extended(download(space().results.hold<double>(view.size), view.size));
    }
    sums.totals = reduce(card_, TotalsOf{view}, 1, rows())[0];
    return sums;
  }

  /// The same and the curvature, from one read of the rows.
  Sums sweep_with_curvature(const Point& point, Curvature curvature) {
    const RowsView view = view_so_far(point);
    const Index size = view.size;
    const double* coefficients = upload_coefficients(point);
    auto* totals = space().moments.hold<double>(3 * size);
    const auto enqueue = [&](Index first, Index count, WeightedTerms weighted) {
      store_.send_up_to(first + count);
      const Index blocks = blocks_for(count, size);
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
      for (Index first = 0; first < rows(); first += rows_in_launch(size))
        enqueue(first, std::min(rows_in_launch(size), rows() - first), {});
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
    enqueue_gradient(view, fused_pass(point.basis), upload_coefficients(point), nullptr,
                     {space().results.hold<double>(view.size), view.size});
    count_read(point.basis);
  }

  /// Also leaves each row's w ℓ′ among the slopes.
  void enqueue_extended_margins(const RowsView& view, const Point& point) {
    auto* slopes = space().slopes.hold<DoubleDouble>(rows());
    const ExtendedMarginOf margin{view, card_.upload(point.coefficients, space().coefficients)};
    enqueue_reduction(card_, margin, rows(), std::ssize(point.coefficients), slopes);
    launch_each(finish_extended_margins, rows(), view, slopes);
    count_read(point.basis, point.coefficients.empty() ? 0 : 1);
  }

  template <class Number>
  Sums moments(const RowsView& view) {
    Sums sums;
    for (const auto& term : reduce(card_, MomentsOf<Number>{view}, view.size, rows())) {
      sums.term_sums.push_back(DoubleDouble{term.sum});
      sums.term_squares.push_back(DoubleDouble{term.squares});
    }
    return sums;
  }

  template <class Summary>
  Summary summary(const Point& point) {
    return card_.run(
        [&] { return reduce(card_, SummaryOf<Summary>{view_with_margins(point)}, 1, rows())[0]; });
  }

  FusedPass fused_pass(const Basis& basis) const {
    const StoredRows& stored = store_.stored();
    return stored.single ? FusedPass::for_basis<float>(basis, stored.columns)
                         : FusedPass::for_basis<double>(basis, stored.columns);
  }

  /// Enough to fill the card, each with enough entries to pay for its share of the sums.
  Index blocks_for(Index count, Index size) const {
    return std::clamp<Index>(std::min(count * size / 4096, count / kWarps), 1,
                             (size > 2048 ? 1 : 4) * Index{card_.multiprocessors});
  }

  /// Toward the limit of a launch, a row's loss counts as a few terms.
  static Index work_of_row(Index size) { return size + 8; }
  Index rows_in_launch(Index size) const {
    return std::max<Index>(card_.launch_limit / work_of_row(size), 1);
  }

  /// The loss follows the gradient.
  void enqueue_gradient(const RowsView& view, FusedPass pass, const double* coefficients,
                        const RunProgress* progress, PartTotals to) const {
    for (Index first = 0; first < rows(); first += rows_in_launch(view.size)) {
      const Index count = std::min(rows_in_launch(view.size), rows() - first);
      const Index blocks = blocks_for(count, view.size);
      auto* parts = space().gradient_parts.hold<double>(blocks * (view.size + 1));
      launch(pass.sum, blocks, kBlockSize, view.up_to(first + count), first, coefficients, progress,
             parts);
      enqueue_sum(parts, blocks, view.size + 1, to, first > 0);
    }
  }

  /// Nothing here waits for the device: a stopped run's kernels return at once.
  void enqueue_burst(const RowsView& view, FusedPass pass, const BatchView& batch,
                     Index steps) const {
    const bool runs_fill_card = batch.runs >= card_.multiprocessors;
    const Index work = rows() * work_of_row(view.size);
    if (work <= card_.launch_limit / card_.multiprocessors &&
        (runs_fill_card || rows() * view.size <= 32768)) {
      return in_short_launches(card_, batch, steps, work, [&](const BatchView& some, Index count) {
        launch(pass.burst, some.runs, kBlockSize, view, some, count);
      });
    }
    auto* losses = space().results.hold<double>(batch.runs);
    for (Index count = 0; count < steps; ++count) {
      for (Index k = 0; k < batch.runs; ++k) {
        enqueue_gradient(view, pass, batch.coefficients + k * view.size, batch.progress + k,
                         {batch.gradients + k * view.size, view.size, losses + k});
      }
      launch(step_after_sums, batch.runs, kBlockSize, batch, losses);
    }
  }

  Card& card_;
  RowStore store_;
  std::optional<SavedPoint> margins_point_;
  DeviceBuffer margins_;
  std::optional<SavedPoint> curvatures_point_;
  DeviceBuffer curvatures_;
  DeviceBuffer leverages_;
  RunBatch batch_;
};

}  // namespace

std::unique_ptr<ResidentRows> load_rows(Card& card, const RowBlock& rows) {
  return card.run([&] { return std::make_unique<GpuRows>(card, RowStore(card, rows)); });
}

RowMargins margins_on_card(ResidentRows& rows, const Point& point) {
  return static_cast<GpuRows&>(rows).margins_on_card(point);
}

}  // namespace talweg::gpu
