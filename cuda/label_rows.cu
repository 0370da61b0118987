// A multinomial's pass takes a chunk of rows at a time: their terms, cuBLAS's product with the
// coefficients, a thread's work on each row, and cuBLAS's product with what that leaves.

#include "cuda/reduce.cuh"
#include "cuda/residents.cuh"
#include "cuda/rows_view.cuh"

namespace talweg::gpu {
namespace {

#include "talweg/backend/slots.inl"
#include "talweg/backend/softmax.inl"

/// Some rows, whose margins have a column of `count` for each label.
struct LabelChunk {
  RowsView rows;
  Index labels;
  double* margins;
  double* probabilities;  ///< Of all the rows.
  Index first;
  Index count;
};

__global__ void __launch_bounds__(kBlockSize, 1)
    write_label_terms(LabelChunk chunk, double* terms) {
  const Index at = thread_in_grid();
  const Index size = chunk.rows.size;
  if (at >= chunk.count * size) return;
  const Index row = chunk.first + at / size;
  terms[at] = chunk.rows.weight(row) > 0 ? chunk.rows.term<double>(row, at % size) : 0;
}

__global__ void copy_margins(const double* from, Index count, double* to) {
  const Index at = thread_in_grid();
  if (at < count) to[at] = from[at];
}

__global__ void __launch_bounds__(kBlockSize, 1)
    work_on_labels(LabelAsk ask, LabelChunk chunk, LabelTotals* each) {
  const Index at = thread_in_grid();
  if (at >= chunk.count) return;
  const Index row = chunk.first + at;
  const double given = chunk.rows.weight(row);
  const LabelTerms terms = label_row(ask, {chunk.margins + at, chunk.count},
                                     {chunk.probabilities + row, chunk.rows.stored.rows},
                                     chunk.labels, chunk.rows.value(row, kTargetColumn), given);
  const double weight = given * terms.counted;
  const double deviance = weight * terms.deviance;
  each[at] =
      weight > 0
          ? LabelTotals{{weight, deviance, deviance * terms.deviance, weight * terms.correct},
                        weight * terms.absolute,
                        {terms.open, terms.closed}}
          : LabelTotals{};
}

__global__ void reweight(RowsView rows, Reweighting rule, const double* stored, double* weights,
                         double* target) {
  const Index row = thread_in_grid();
  if (row >= rows.stored.rows) return;
  const Reweighting::Result found =
      rule.of(rows.weight(row), rows.value(row, kTargetColumn), stored + row, rows.stored.rows);
  weights[row] = found.weight;
  target[row] = found.target;
}

class GpuLabelRows final : public MultinomialRows {
 public:
  GpuLabelRows(Card& card, const RowStore& store)
      : card_(card), store_(store), rows_(store.stored().rows) {}

 private:
  LabelSums pass(LabelAsk ask, const Basis& basis, const ExtendedVector& coefficients,
                 Arithmetic arithmetic) override {
    return card_.run([&] {
      const Index labels = std::ssize(coefficients) / basis.size();
      const LabelChunk all{
          bare_view(), labels, nullptr, probabilities_.hold<double>(labels * rows_), 0, rows_};
      auto* totals = totals_.hold<LabelTotals>(1);
      LabelSums sums;
      if (arithmetic == Arithmetic::float64 && store_.sparse() == nullptr) {
        sums.matrix = by_products(ask, basis, to_double(coefficients), all, totals);
      } else {
        by_ordinary_passes(ask, basis, coefficients, arithmetic, all, totals);
      }
      sums.totals = download(totals, 1).front();
      return sums;
    });
  }

  std::vector<double> by_products(LabelAsk ask, const Basis& basis,
                                  const std::vector<double>& coefficients, LabelChunk chunk,
                                  LabelTotals* totals) {
    Workspace& space = card_.workspace;
    const Index size = basis.size();
    const Index labels = chunk.labels;
    const bool multiplies = ask == LabelAsk::gradient || ask == LabelAsk::product;
    const Index height = std::min(
        rows_, std::max<Index>(Index{card_.multiprocessors} * 131072 / (size + labels), 64));
    chunk.rows.terms = card_.terms_of(basis);
    chunk.rows.size = size;
    chunk.margins = space.margins.hold<double>(height * labels);
    auto* terms = space.matrix.hold<double>(height * size);
    auto* matrix = space.grams.hold<double>(size * labels);
    const double* weights = card_.upload(coefficients, space.coefficients);
    for (; chunk.first < rows_; chunk.first += height) {
      chunk.count = std::min(height, rows_ - chunk.first);
      launch_each(write_label_terms, chunk.count * size, chunk, terms);
      card_.blas.multiply<double>({terms, size, true}, {weights, size}, chunk.count, labels, size,
                                  chunk.margins);
      enqueue_rows(ask, chunk, totals);
      if (multiplies)
        card_.blas.multiply<double>({terms, size}, {chunk.margins, chunk.count}, size, labels,
                                    chunk.count, matrix, chunk.first > 0);
    }
    card_.usage.count_read(static_cast<double>(rows_), basis, chunk.rows.stored.columns);
    return multiplies ? download(matrix, size * labels) : std::vector<double>();
  }

  /// A label at a time. It leaves the slopes.
  void by_ordinary_passes(LabelAsk ask, const Basis& basis,
                          std::span<const DoubleDouble> coefficients, Arithmetic arithmetic,
                          LabelChunk all, LabelTotals* totals) {
    all.margins = slopes_.hold<double>(all.labels * rows_);
    ResidentRows& plain = reweighted({});
    for (Index k = 0; k < all.labels; ++k) {
      const Point own{basis, coefficients.subspan(k * basis.size(), basis.size()), {}, arithmetic};
      launch_each(copy_margins, rows_, margins_on_card(plain, own).margins, rows_,
                  all.margins + k * rows_);
    }
    enqueue_rows(ask, all, totals);
  }

  void enqueue_rows(LabelAsk ask, const LabelChunk& chunk, LabelTotals* totals) {
    auto* each = card_.workspace.loss_parts.hold<LabelTotals>(chunk.count);
    launch_each(work_on_labels, chunk.count, ask, chunk, each);
    enqueue_reduction(card_, Parts<LabelTotals>{each, 1}, 1, chunk.count, totals, chunk.first > 0);
  }

  ResidentRows& reweighted(const Reweighting& rule) override {
    card_.run([&] {
      auto* weights = weights_.hold<double>(rows_);
      auto* target = target_.hold<double>(rows_);
      const double* stored =
          rule.kind == Reweighting::plain
              ? target
              : (rule.kind == Reweighting::slope ? slopes_ : probabilities_).hold<double>(rows_);
      launch_each(reweight, rows_, bare_view(), rule, stored, weights, target);
      // Cluster scores would take the margins that it remembers from the last target.
      if (!derived_ || rule.kind == Reweighting::residual)
        derived_ = load_rows(card_, RowStore(store_, weights, target));
    });
    return *derived_;
  }

  RowsView bare_view() const { return {store_.stored(), nullptr, 0, 0, 1, {}, nullptr}; }

  Card& card_;
  const RowStore& store_;
  Index rows_;
  DeviceBuffer probabilities_;
  DeviceBuffer slopes_;
  DeviceBuffer totals_;
  DeviceBuffer weights_;
  DeviceBuffer target_;
  std::unique_ptr<ResidentRows> derived_;
};

}  // namespace

std::unique_ptr<MultinomialRows> label_rows(Card& card, const RowStore& store) {
  return std::make_unique<GpuLabelRows>(card, store);
}

}  // namespace talweg::gpu
