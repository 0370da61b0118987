// Each question about the rows, and the CPU's kernels that answer it.

#include "cpu/cpu_rows.hpp"

#include <optional>

#include "cpu/batch_passes.hpp"
#include "cpu/buffer.hpp"
#include "cpu/column_ranges.hpp"
#include "cpu/label_rows.hpp"
#include "cpu/level_passes.hpp"
#include "cpu/parallel.hpp"
#include "cpu/passes.hpp"
#include "cpu/plain_steps.hpp"
#include "cpu/row_kernel.hpp"
#include "cpu/row_terms.hpp"

namespace talweg::cpu {
namespace {

class CpuRows final : public ResidentRows {
 public:
  CpuRows(const Machine& machine, Usage& usage, HeldRows rows)
      : machine_(machine), usage_(usage), rows_(rows.block), storage_(std::move(rows.storage)) {}

  Index rows() const override { return rows_.columns.rows; }

  std::unique_ptr<ResidentRows> select(const Selection& selection) override {
    std::vector<Index> side(selection.rows.empty() ? rows() : 0);
    Index count = 0;
    for (Index i = 0; i < std::ssize(side); ++i) {
      side[count] = i;
      count += (rows_.folds[i] == selection.fold) == selection.held_out ? 1 : 0;
    }
    side.resize(count);
    const std::vector<Index>& picked = selection.rows.empty() ? side : selection.rows;
    if (picked.empty()) return nullptr;
    return load_rows(machine_, usage_, copy_rows(rows_, picked, machine_.threads));
  }

  std::vector<Census> census(const LossFunction& loss, Index stretches) override {
    return reduce<Census>(stretches, 10, [&](Index i) {
      return Census::of(loss, i, rows_.target.empty() ? 0 : rows_.target[i], rows_.weight(i),
                        rows_.offsets.empty() ? 0 : rows_.offsets[i]);
    });
  }

  std::vector<Range> ranges(std::span<const Index> columns, Index stretches) override {
    usage_.count_read(static_cast<double>(rows()), std::ssize(columns), rows_.columns.columns);
    return column_ranges(machine_, rows_, columns, stretches);
  }

  std::vector<double> gather(std::span<const Index> rows, std::span<const Index> columns) override {
    std::vector<double> values;
    values.reserve(rows.size() * (columns.size() + 1));
    const MatrixView& matrix = rows_.columns;
    std::vector<double> whole(
        matrix.sparse() && 8 * std::ssize(columns) > matrix.columns ? matrix.columns : 0);
    for (const Index row : rows) {
      std::ranges::fill(whole, 0.0);
      if (!whole.empty())
        matrix.visit_row(row, [&](Index column, double value) { whole[column] = value; });
      for (const Index column : columns)
        values.push_back(column == kTargetColumn ? rows_.target[row]
                         : whole.empty()         ? matrix(row, column)
                                                 : whole[column]);
      values.push_back(rows_.weight(row));
    }
    return values;
  }

  Sums evaluate(const Point& point, Curvature curvature) override {
    if (point.basis.stacked()) return labels_.evaluate(point, curvature);
    // Squared loss seldom needs its margins again, and writing them would slow a narrow pass.
    const bool remembered = point.loss.kind != Loss::squared || rows() <= point.basis.size();
    if (point.arithmetic == Arithmetic::double_double)
      return evaluate_extended(point, curvature, remembered);
    return sweep(rows_, point, curvature, remembered ? margins_for(point) : nullptr);
  }

  Sums hessian_product(const Point& point, std::span<const DoubleDouble> vector) override {
    if (point.basis.stacked()) return labels_.hessian_product(point, vector);
    return sweep({rows_.columns, {}, curvatures_at(point)},
                 {point.basis, vector, {}, point.arithmetic, true}, {}, nullptr);
  }

  LevelGram level_gram(const Point& point, std::span<const Index> border) override {
    count_read(point.basis);
    return sum_level_gram(machine_, {{rows_.columns, {}, curvatures_at(point)}, point.basis},
                          border);
  }

  Score score(const Point& point) override {
    return point.basis.stacked() ? labels_.score(point) : reduce_at<Score>(point, 100);
  }

  Extremes extremes(const Point& point) override {
    return point.basis.stacked() ? labels_.extremes(point) : reduce_at<Extremes>(point, 5);
  }

  std::vector<std::uint64_t> histogram(const Point& point, const RadixDigit& digit) override {
    const double* margins = margins_at(point);
    std::vector<std::uint64_t> counts(digit.bins());
    for (Index i = 0; i < rows(); ++i) {
      const std::uint64_t bin = digit.bin(margins[i]);
      if (bin < counts.size()) counts[bin] += digit.count(rows_.weight(i));
    }
    return counts;
  }

  Likelihood likelihood(const Point& point, LikelihoodRule rule) override {
    const double* margins = margins_at(point);
    return reduce<Likelihood>(1, 200, [&](Index i) {
      return Likelihood::of(point.loss, rule, row(point, margins, i));
    })[0];
  }

  /// It is the Gram matrix of the same terms under other weights.
  Meat meat(const Point& point, const MeatRequest& request) override {
    if (point.basis.stacked()) return labels_.meat(point, request);
    std::vector<double> weights =
        request.root.rank > 0 ? leverages(point, request.root) : large_vector<double>(rows());
    const double* margins = margins_at(point);
    const LeverageSummary summary = reduce<LeverageSummary>(1, 40, [&](Index i) {
      const Row here = row(point, margins, i);
      const double leverage = weights[i];
      weights[i] = request.rule.weight(point.loss, here, leverage);
      return LeverageSummary::of(request.rule, here, leverage);
    })[0];
    const RowBlock weighted{rows_.columns, {}, weights};
    if (!request.vector.empty())
      return {
          sweep(weighted, {point.basis, request.vector, {}, request.arithmetic, true}, {}, nullptr),
          summary};
    if (request.arithmetic != Arithmetic::double_double)
      return {sweep(weighted, {point.basis, {}, {}}, {SecondOrder::gram}, nullptr), summary};
    count_read(point.basis);
    return {passes_over(machine_, weighted, point.basis)->extended_curvature(SecondOrder::gram),
            summary};
  }

  void add_cluster_scores(const Point& point, ClusterRange range, std::span<double> sums) override {
    if (point.basis.stacked()) return labels_.add_cluster_scores(point, range, sums);
    const double* margins = margins_at(point);
    const Buffer<double> slopes(rows());
    const int threads = useful_threads(machine_.threads, rows(), 20 * static_cast<double>(rows()));
    for_each_task(threads, threads, [&](Index task, int) {
      for (Index i = rows() * task / threads, end = rows() * (task + 1) / threads; i < end; ++i) {
        const Row here = row(point, margins, i);
        slopes[i] = scalar::weighted_loss(point.loss, here.margin, here.target, 1).slope;
      }
    });
    count_read(point.basis);
    add_by_cluster(
        machine_,
        {{.columns = rows_.columns, .weights = rows_.weights, .clusters = rows_.clusters},
         point.basis},
        std::span(slopes.data(), rows()), range, sums);
  }

  std::vector<double> leverages(const Point& point, InverseRoot root) override {
    count_read(point.basis);
    return weighted_forms(machine_, {{rows_.columns, {}, curvatures_at(point)}, point.basis}, root);
  }

  std::vector<double> margins(const Point& point) override {
    if (point.basis.stacked()) return labels_.margins(point);
    const double* values = margins_at(point);
    return {values, values + rows()};
  }

  std::vector<double> curvatures(const Point& point) override {
    const std::span<const double> values = curvatures_at(point);
    return values.empty() ? std::vector(rows(), 1.0) : std::vector(values.begin(), values.end());
  }

  /// It is the gradient at zero of a least-squares fit to −u.
  ExtendedVector transposed_product(const Basis& basis, std::span<const double> by_row,
                                    Arithmetic arithmetic) override {
    std::vector<double> target(by_row.size());
    std::ranges::transform(by_row, target.begin(), std::negate());
    return sweep({rows_.columns, target, rows_.weights}, {Basis{basis.terms}, {}, {}, arithmetic},
                 {}, nullptr)
        .gradient;
  }

  Sums kernel(const Basis& basis, const TermScaling& scaling, Arithmetic arithmetic) override {
    count_read(basis);
    return row_kernel(machine_, rows_, basis, scaling, arithmetic);
  }

  BatchSums evaluate_batch(const Batch& batch) override {
    count_read(batch.basis);
    return cpu::evaluate_batch(machine_, rows_, batch);
  }

  std::vector<BatchScore> score_batch(const Batch& batch, const Leverages& leverages) override {
    count_read(batch.basis);
    return cpu::score_batch(machine_, rows_, batch, leverages);
  }

  std::vector<double> fit_groups(const SmallFits& fits) override {
    usage_.rows_read += fits.row_count();
    return cpu::fit_groups(machine_, rows_, fits);
  }

  void advance(const Basis& basis, LossFunction loss, std::span<Run> runs, Index steps) override {
    const std::unique_ptr<Passes> passes = passes_over(machine_, rows_, basis, loss);
    for (Run& run : runs) {
      const Index passed = advance_over_rows(machine_, *passes, run, steps);
      count_read(basis, passed);
    }
  }

 private:
  void count_read(const Basis& basis, Index times = 1) {
    usage_.count_read(static_cast<double>(rows()) * static_cast<double>(times), basis,
                      rows_.columns.columns);
  }

  /// One pass. In double-double, it is of squared loss and has no curvature.
  Sums sweep(RowBlock rows, const Point& point, Curvature curvature, double* margins) {
    const Index size = point.basis.size();
    std::optional<Basis> unshifted;
    if (point.homogeneous) rows.offsets = {};
    if (point.homogeneous && point.loss.kind == Loss::squared) {
      rows.target = {};
      if (point.basis.target_shift != 0) unshifted = Basis{point.basis.terms};
    }
    if (size == point.basis.first_slope()) rows.columns.columns = 0;
    count_read(point.basis);
    const std::unique_ptr<Passes> passes =
        passes_over(machine_, rows, unshifted ? *unshifted : point.basis, point.loss);

    if (point.arithmetic == Arithmetic::double_double) {
      const ExtendedVector zeros(point.coefficients.empty() ? size : 0);
      return passes->extended_gradient(zeros.empty() ? point.coefficients.data() : zeros.data(),
                                       margins);
    }
    std::vector<double> coefficients = to_double(point.coefficients);
    coefficients.resize(size);
    if (curvature.order == SecondOrder::moments)
      return passes->with_moments(coefficients.data(), margins);
    if (curvature.order == SecondOrder::gram) {
      const bool single = curvature.arithmetic == Arithmetic::float32;
      return passes->with_gram(coefficients.data(),
                               single ? Precision::float32 : Precision::float64, margins);
    }
    std::vector<double> gradient(size);
    const RowTotals totals = passes->gradient(coefficients.data(), gradient.data(), margins);
    return {totals, to_extended(gradient)};
  }

  /// Once each row's slope and curvature are known, the sums are those of least squares.
  Sums evaluate_extended(const Point& point, Curvature curvature, bool remembered) {
    Sums sums;
    if (point.loss.kind == Loss::squared) {
      sums = sweep(rows_, point, {}, remembered ? margins_for(point) : nullptr);
    } else {
      const double* margins = margins_at(point);
      std::vector<double> slopes(rows());
      sums.totals = reduce<RowTotals>(1, 200, [&](Index i) {
        const Row here = row(point, margins, i);
        slopes[i] = scalar::weighted_loss(point.loss, here.margin, here.target, 1).slope;
        return RowTotals::of(point.loss, here, here.target);
      })[0];
      sums.gradient = transposed_product(point.basis, slopes, Arithmetic::double_double);
    }
    if (curvature.order == SecondOrder::none) return sums;

    const RowBlock weighted{rows_.columns, {}, curvatures_at(point)};
    if (curvature.arithmetic != Arithmetic::double_double) {
      Sums second = sweep(weighted, {point.basis, {}, {}}, curvature, nullptr);
      second.totals = sums.totals;
      second.gradient = std::move(sums.gradient);
      return second;
    }
    count_read(point.basis);
    sums += passes_over(machine_, weighted, point.basis)->extended_curvature(curvature.order);
    return sums;
  }

  /// Room for the margins that are about to be made.
  double* margins_for(const Point& point) {
    if (margins_.size() == 0) margins_ = Buffer<double>(rows());
    margins_point_.emplace(point);
    return margins_.data();
  }

  const double* margins_at(const Point& point) {
    if (margins_point_ && margins_point_->is(point)) return margins_.data();
    if (point.loss.kind == Loss::squared) {
      sweep(rows_, point, {}, margins_for(point));
    } else {  // With a target of zero, the residual is the margin.
      const Basis basis{point.basis.terms, 0, point.basis.target_scale};
      sweep({rows_.columns, {}, rows_.weights, rows_.offsets},
            {basis, point.coefficients, {}, point.arithmetic, point.homogeneous}, {},
            margins_for(point));
    }
    return margins_.data();
  }

  /// Empty if all are 1.
  std::span<const double> curvatures_at(const Point& point) {
    if (point.loss.kind == Loss::squared) return rows_.weights;
    if (curvatures_point_ && curvatures_point_->is(point)) return curvatures_;
    const double* margins = margins_at(point);
    curvatures_.resize(rows());
    reduce<double>(1, 40, [&](Index i) {
      const Row here = row(point, margins, i);
      return curvatures_[i] =
                 scalar::weighted_loss(point.loss, here.margin, here.target, here.weight).curvature;
    });
    curvatures_point_.emplace(point);
    return curvatures_;
  }

  Row row(const Point& point, const double* margins, Index i) const {
    const double scale = point.basis.target_scale;
    return {i, margins[i],
            point.loss.kind == Loss::squared
                ? 0
                : rows_.target[i] * scale - point.basis.target_shift * scale,
            rows_.weight(i)};
  }

  /// Merges of_row(i) over each stretch, in an order that the threads do not change. A row takes
  /// about as long as that many `operations`.
  template <class Summary, class OfRow>
  std::vector<Summary> reduce(Index stretches, double operations, OfRow of_row) const {
    const Index pieces = divide_up(rows(), stretches * 8192);
    const Index tasks = stretches * pieces;
    std::vector<Summary> parts(tasks);
    const int threads =
        useful_threads(machine_.threads, tasks, operations * static_cast<double>(rows()));
    for_each_task(tasks, threads, [&](Index task, int) {
      Summary part{};
      for (Index i = rows() * task / tasks, end = rows() * (task + 1) / tasks; i < end; ++i)
        part += of_row(i);
      parts[task] = part;
    });
    if (pieces == 1) return parts;
    std::vector<Summary> merged(stretches);
    for (Index task = 0; task < tasks; ++task) merged[task / pieces] += parts[task];
    return merged;
  }

  template <class Summary>
  Summary reduce_at(const Point& point, double operations) {
    const double* margins = margins_at(point);
    return reduce<Summary>(
        1, operations, [&](Index i) { return Summary::of(point.loss, row(point, margins, i)); })[0];
  }

  Machine machine_;
  Usage& usage_;
  RowBlock rows_;
  std::shared_ptr<const void> storage_;
  LabelRows labels_{machine_, usage_, rows_};
  std::optional<SavedPoint> margins_point_;
  Buffer<double> margins_;
  std::optional<SavedPoint> curvatures_point_;
  std::vector<double> curvatures_;
};

}  // namespace

std::unique_ptr<ResidentRows> load_rows(const Machine& machine, Usage& usage, HeldRows rows) {
  return std::make_unique<CpuRows>(machine, usage, std::move(rows));
}

}  // namespace talweg::cpu
