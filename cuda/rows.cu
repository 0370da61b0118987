// Each question about the rows, and the GPU's kernels that answer it.

#include "cuda/batch_passes.cuh"
#include "cuda/residents.cuh"
#include "cuda/row_passes.cuh"
#include "cuda/sandwich.cuh"

namespace talweg::gpu {
namespace {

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

class GpuRows final : public RowPasses {
 public:
  using RowPasses::RowPasses;

  std::unique_ptr<ResidentRows> select(const Selection& selection) override {
    auto part = card_.run(
        [&] { return std::make_unique<GpuRows>(card_, RowStore(card_, store_, selection)); });
    return part->rows() > 0 ? std::move(part) : nullptr;
  }

  std::vector<Census> census(const LossFunction& loss, Index stretches) override {
    return card_.run([&] {
      return reduce(card_,
                    CensusOf{{store_.stored_so_far(), nullptr, 0, 0, 1, loss, nullptr}, stretches},
                    stretches, divide_up(rows(), stretches));
    });
  }

  std::vector<Range> ranges(std::span<const Index> columns, Index stretches) override {
    card_.usage.count_read(static_cast<double>(rows()), std::ssize(columns), stored_columns());
    return card_.run([&] {
      if (sparse_ && stretches == 1 && columns.size() > 8)
        return sparse_->ranges(bare_view(), columns);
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
    if (point.basis.stacked()) return labels().evaluate(point, curvature);
    return card_.run([&] { return sums_at(point, curvature); });
  }

  Sums hessian_product(const Point& point, std::span<const DoubleDouble> vector) override {
    if (point.basis.stacked()) return labels().hessian_product(point, vector);
    return card_.run([&] {
      return sweep(least_squares_view(weighted_by_curvature(point), nullptr),
                   {point.basis, vector, {}, point.arithmetic});
    });
  }

  LevelGram level_gram(const Point& point, std::span<const Index> border) override {
    if (!sparse_) throw BackendError("dense rows have no levels");
    count_read(point.basis, std::ssize(border) + 2);
    return card_.run([&] { return sparse_->level_gram(weighted_by_curvature(point), border); });
  }

  Score score(const Point& point) override {
    return point.basis.stacked() ? labels().score(point) : summary<Score>(point);
  }

  Extremes extremes(const Point& point) override {
    return point.basis.stacked() ? labels().extremes(point) : summary<Extremes>(point);
  }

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
    if (point.basis.stacked()) return labels().meat(point, request);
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
    if (point.basis.stacked()) return labels().add_cluster_scores(point, range, sums);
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
      const BatchView batch = batch_.load(card_, runs);
      view.margins = sparse_ ? space().margins.hold<double>(rows()) : nullptr;
      if (sparse_) {
        enqueue_steps(card_, batch, view.size, steps,
                      [&](const double* coefficients, const RunProgress*, PartTotals to) {
                        sparse_->enqueue_gradient(view, coefficients, to);
                      });
      } else {
        enqueue_burst(card_, view, FusedPass::suiting(basis, view), batch, steps);
      }
      count_read(basis, batch_.save(runs, steps));
    });
  }

  RowMargins margins_on_card(const Point& point) {
    const RowsView view = view_with_margins(point);
    return {rows(), view.margins, view.stored.target, view.stored.weights};
  }

 private:
  MultinomialRows& labels() {
    if (!labels_) labels_ = label_rows(card_, store_);
    return *labels_;
  }

  /// All zero for an empty root.
  double* leverages_at(const Point& point, InverseRoot root) {
    auto* values = leverages_.hold<double>(rows());
    if (root.rank == 0) return zeroed(values, rows());
    count_read(point.basis);
    enqueue_forms(card_, weighted_by_curvature(point), root, values);
    return values;
  }

  template <class Summary>
  Summary summary(const Point& point) {
    return card_.run(
        [&] { return reduce(card_, SummaryOf<Summary>{view_with_margins(point)}, 1, rows())[0]; });
  }

  DeviceBuffer leverages_;
  RunBatch batch_;
  std::unique_ptr<MultinomialRows> labels_;
};

}  // namespace

std::unique_ptr<ResidentRows> load_rows(Card& card, const RowBlock& rows) {
  return card.run([&] { return std::make_unique<GpuRows>(card, RowStore(card, rows)); });
}

std::unique_ptr<ResidentRows> load_rows(Card& card, RowStore store) {
  return std::make_unique<GpuRows>(card, std::move(store));
}

RowMargins margins_on_card(ResidentRows& rows, const Point& point) {
  return static_cast<GpuRows&>(rows).margins_on_card(point);
}

}  // namespace talweg::gpu
