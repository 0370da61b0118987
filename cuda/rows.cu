// Each question about the rows, and the GPU's kernels that answer it.

#include <optional>

#include "cuda/gram.cuh"
#include "cuda/residents.cuh"
#include "cuda/row_kernels.cuh"
#include "cuda/sandwich.cuh"
#include "cuda/summands.cuh"

namespace talweg::gpu {
namespace {

/// The fused pass for one basis.
struct FusedPass {
  void (*sum)(RowsView, const double*, const RunProgress*, double*, double*);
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
    if (size > SharedRow::kMostTerms) return of<WidePass>();
    if (basis.linear() && size == basis.first_slope() + columns)
      return of<RegisterPass<ColumnTerms<T>>>();
    return of<RegisterPass<ProductTerms>>();
  }
};

class GpuRows final : public ResidentRows {
 public:
  GpuRows(Card& card, RowStore store) : card_(card), store_(std::move(store)) {}

  Index rows() const override { return store_.stored().rows; }

  std::unique_ptr<ResidentRows> select(const Selection& selection) override {
    auto part = card_.run(
        [&] { return std::make_unique<GpuRows>(card_, RowStore(card_, store_, selection)); });
    return part->rows() > 0 ? std::move(part) : nullptr;
  }

  std::vector<Census> census(Loss loss, Index stretches) override {
    return card_.run([&] {
      return reduce(card_, CensusOf{bare_view(loss), stretches}, stretches,
                    divide_up(rows(), stretches));
    });
  }

  std::vector<Range> ranges(std::span<const Index> columns, Index stretches) override {
    card_.usage.count_read(static_cast<double>(rows()), std::ssize(columns),
                           store_.stored().columns);
    return card_.run([&] {
      const RangeOf range{bare_view(), card_.upload(columns, space().arguments), stretches};
      return reduce(card_, range, std::ssize(columns) * stretches, divide_up(rows(), stretches));
    });
  }

  std::vector<double> gather(std::span<const Index> rows, std::span<const Index> columns) override {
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
      Sums sums = sweep(view_at(point), point);
      margins_point_.emplace(point);
      if (curvature.order == SecondOrder::none) return sums;

      const RowsView weighted = weighted_by_curvature(point);
      count_read(point.basis);
      sums += curvature.order == SecondOrder::gram ? gram_of(card_, TermSource{weighted}, rows(),
                                                             weighted.size, curvature.arithmetic)
              : curvature.arithmetic == Arithmetic::double_double ? moments<DoubleDouble>(weighted)
                                                                  : moments<double>(weighted);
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

  void advance(const Basis& basis, LossFunction loss, std::span<Run> runs, Index steps) override {
    if (runs.empty()) return;
    card_.run([&] {
      RowsView view = view_at({basis, {}, loss});
      view.margins = nullptr;
      enqueue_burst(view, fused_pass(basis), batch_.load(card_, runs), steps);
      count_read(basis, batch_.save(runs, steps));
    });
  }

 private:
  Workspace& space() const { return card_.workspace; }

  void count_read(const Basis& basis, Index times = 1) const {
    card_.usage.count_read(static_cast<double>(rows()) * static_cast<double>(times), basis,
                           store_.stored().columns);
  }

  RowsView bare_view(Loss loss = Loss::squared) const {
    return {store_.stored(), nullptr, 0, 0, 1, {loss}, nullptr};
  }

  RowsView view_at(const Point& point) {
    const Basis& basis = point.basis;
    RowsView view{store_.stored(),
                  card_.terms_of(basis),
                  basis.size(),
                  basis.target_shift,
                  basis.target_scale,
                  point.loss,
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

  /// Leaves the gradient among the results.
  void enqueue_fused_pass(const RowsView& view, const Point& point) {
    std::vector<double> coefficients = to_double(point.coefficients);
    coefficients.resize(view.size);
    enqueue_gradient(view, fused_pass(point.basis),
                     card_.upload(coefficients, space().coefficients), nullptr,
                     space().results.hold<double>(view.size));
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
  Index blocks_for(Index size) const {
    return std::clamp<Index>(std::min(rows() * size / 4096, rows() / kWarps), 1,
                             (size > 2048 ? 1 : 4) * Index{card_.multiprocessors});
  }

  /// Also leaves each block's loss among the loss parts.
  void enqueue_gradient(const RowsView& view, FusedPass pass, const double* coefficients,
                        const RunProgress* progress, double* gradient) const {
    const Index blocks = blocks_for(view.size);
    auto* parts = space().gradient_parts.hold<double>(blocks * view.size);
    launch(pass.sum, blocks, kBlockSize, view, coefficients, progress, parts,
           space().loss_parts.hold<double>(blocks));
    enqueue_sum(parts, blocks, view.size, gradient);
  }

  /// Nothing here waits for the device: a stopped run's kernels return at once.
  void enqueue_burst(const RowsView& view, FusedPass pass, const BatchView& batch,
                     Index steps) const {
    const bool runs_fill_card = batch.runs >= card_.multiprocessors;
    if (rows() * view.size <= (runs_fill_card ? Index{1} << 22 : Index{1} << 15))
      return launch(pass.burst, batch.runs, kBlockSize, view, batch, steps);
    const Index blocks = blocks_for(view.size);
    auto* losses = space().results.hold<double>(batch.runs);
    for (Index count = 0; count < steps; ++count) {
      for (Index k = 0; k < batch.runs; ++k) {
        enqueue_gradient(view, pass, batch.coefficients + k * view.size, batch.progress + k,
                         batch.gradients + k * view.size);
        enqueue_sum(space().loss_parts.hold<double>(blocks), blocks, 1, losses + k);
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

}  // namespace talweg::gpu
