#include "cpu/label_rows.hpp"

#include "cpu/cpu_rows.hpp"
#include "cpu/parallel.hpp"

namespace talweg::cpu {
namespace {

constexpr Index kRowsInTask = 16 * kBatchRows;

void grow(Buffer<double>& buffer, Index size) {
  if (buffer.size() < size) buffer = Buffer<double>(size);
}

}  // namespace

LabelRows::LabelRows(const Machine& machine, Usage& usage, const RowBlock& rows)
    : machine_(machine),
      usage_(usage),
      rows_(rows),
      // The padding keeps columns out of each other's cache sets.
      stride_(round_up(rows.columns.rows, kBatchRows) + kMaxLanes) {
  rows_.offsets = {};
}

std::vector<double> LabelRows::margins(const Point& point) {
  const Index rows = rows_.columns.rows;
  const SharedTerms shared(point.basis);
  std::vector<double> all = large_vector<double>(rows * point.loss.labels);
  over_tiles(shared.basis, by_label(point, shared, point.coefficients), point.arithmetic, false,
             [&](Index first, const LabelTile& tile) {
               for (Index i = 0; i < std::min(tile.rows, rows - first); ++i) {
                 for (Index k = 0; k < tile.labels; ++k)
                   all[(first + i) * tile.labels + k] = tile.margins[k * tile.margin_stride + i];
               }
               return LabelTotals();
             });
  return all;
}

LabelSums LabelRows::pass(LabelAsk ask, const Basis& basis, const ExtendedVector& coefficients,
                          Arithmetic arithmetic) {
  grow(probabilities_, std::ssize(coefficients) / basis.size() * stride_);
  return over_tiles(basis, coefficients, arithmetic,
                    ask == LabelAsk::gradient || ask == LabelAsk::product,
                    [&](Index first, LabelTile tile) {
                      tile.probabilities = &probabilities_[first];
                      tile.probability_stride = stride_;
                      return batch_kernels(machine_.set).label_rows(ask, tile);
                    });
}

/// Sparse rows and double-double take the ordinary passes, a label at a time.
LabelSums LabelRows::over_tiles(const Basis& basis, const ExtendedVector& coefficients,
                                Arithmetic arithmetic, bool multiplies, const LabelVisitor& visit) {
  if (!rows_.columns.sparse() && arithmetic == Arithmetic::float64) {
    usage_.count_read(static_cast<double>(rows_.columns.rows), basis, rows_.columns.columns);
    return over_label_tiles(machine_, rows_, basis, to_double(coefficients), multiplies, visit);
  }
  const Index size = basis.size();
  const Index labels = std::ssize(coefficients) / size;
  grow(slopes_, labels * stride_);
  ResidentRows& plain = reweighted({});
  for (Index k = 0; k < labels; ++k) {
    const auto own = std::span(coefficients).subspan(k * size, size);
    double* end =
        std::ranges::copy(plain.margins({basis, own, {}, arithmetic}), &slopes_[k * stride_]).out;
    std::fill(end, slopes_.data() + (k + 1) * stride_, 0.0);
  }
  return {over_slopes(labels, visit)};
}

LabelTotals LabelRows::over_slopes(Index labels, const LabelVisitor& visit) {
  const Index rows = rows_.columns.rows;
  const Index tasks = divide_up(rows, kRowsInTask);
  std::vector<LabelTotals> parts(tasks);
  const int threads =
      useful_threads(machine_.threads, tasks, 20 * static_cast<double>(rows * labels));
  for_each_task(tasks, threads, [&](Index task, int) {
    for (Index first = task * kRowsInTask; first < std::min(rows, (task + 1) * kRowsInTask);
         first += kBatchRows) {
      std::array<double, kBatchRows> target{};
      std::array<double, kBatchRows> weights{};
      const Index count = std::min(kBatchRows, rows - first);
      for (Index i = 0; i < count; ++i) {
        target[i] = rows_.target.empty() ? 0 : rows_.target[first + i];
        weights[i] = rows_.weight(first + i);
      }
      parts[task] += visit(first, {round_up(count, kTileUnit), labels, target.data(),
                                   weights.data(), &slopes_[first], stride_});
    }
  });
  LabelTotals totals;
  for (const LabelTotals& part : parts) totals += part;
  return totals;
}

ResidentRows& LabelRows::reweighted(const Reweighting& rule) {
  const Index rows = rows_.columns.rows;
  RowBlock block{.columns = rows_.columns, .weights = rows_.weights, .clusters = rows_.clusters};
  if (rule.kind != Reweighting::plain) {
    grow(weights_, rows);
    grow(target_, rows);
    const double* stored = (rule.kind == Reweighting::slope ? slopes_ : probabilities_).data();
    const Index tasks = divide_up(rows, kRowsInTask);
    for_each_task(tasks, useful_threads(machine_.threads, tasks, 20 * static_cast<double>(rows)),
                  [&](Index task, int) {
                    for (Index i = task * kRowsInTask; i < std::min(rows, (task + 1) * kRowsInTask);
                         ++i) {
                      const auto [weight, target] =
                          rule.of(rows_.weight(i), rows_.target[i], stored + i, stride_);
                      weights_[i] = weight;
                      target_[i] = target;
                    }
                  });
    block.weights = std::span(weights_.data(), rows);
    block.target = std::span(target_.data(), rows);
  }
  derived_ = load_rows(machine_, usage_, {block});
  return *derived_;
}

}  // namespace talweg::cpu
