#include "cpu/batch_passes.hpp"

#include <utility>

#include "cpu/kernels/batch.hpp"
#include "cpu/kernels/cross.hpp"
#include "cpu/kernels/dense.hpp"
#include "cpu/kernels/sweep.hpp"
#include "cpu/parallel.hpp"

namespace talweg::cpu {
namespace {

/// Fits whose margins stay in the cache between the two products.
constexpr Index kBlockFits = 8 * kCrossUnit;
/// The padding keeps columns out of each other's cache sets.
constexpr Index kStride = kBatchRows + kMaxLanes;

/// One thread's tile: the terms of some rows, and then a block of fits' margins, stored by columns.
class TileWork {
 public:
  TileWork(const Machine& machine, const RowBlock& rows, const Batch& batch)
      : machine_(machine),
        rows_(rows),
        batch_(batch),
        size_(batch.basis.size()),
        panel_(kStride * (size_ + std::max(kBlockFits, round_up(batch.loss.labels, kCrossUnit)))),
        targets_(rows.targets.columns > 0 ? kBatchRows * kBlockFits : 0),
        packed_(kProductSpace),
        source_({rows.columns.slice(0, std::min(kBatchRows, rows.columns.rows))}, batch.basis),
        space_(source_, true) {}

  const BatchTile& tile() const { return tile_; }

  void load(Index first_row) {
    const RowBlock part =
        rows_.slice(first_row, std::min(kBatchRows, rows_.columns.rows - first_row));
    const Index count = part.columns.rows;
    const auto copy = [&](auto from, auto* to, auto otherwise) {
      from.empty() ? std::fill_n(to, count, otherwise) : std::copy_n(from.data(), count, to);
      std::fill(to + count, to + kBatchRows, 0);
    };
    tile_.rows = round_up(count, kTileUnit);
    copy(part.target, tile_.target, 0.0);
    copy(part.weights, tile_.weights, 1.0);
    copy(part.offsets, tile_.offsets, 0.0);
    copy(part.folds, tile_.folds, 0);
    double used[kBatchRows];
    for (Index i = 0; i < kBatchRows; ++i) {
      const std::uint64_t key = mixed(batch_.first_row + first_row + i);
      tile_.key_low[i] = static_cast<std::uint32_t>(key);
      tile_.key_high[i] = static_cast<std::uint32_t>(key >> 32U);
      tile_.offsets[i] *= batch_.basis.target_scale;
      used[i] = tile_.weights[i] > 0 ? 1 : 0;
    }
    first_row_ = first_row;
    part_targets_ = part.targets;
    ahead_ = Prefetcher(rows_, first_row + count, first_row + count + kBatchRows,
                        size_ * batch_.size() / kCrossUnit + 1);
    source_.rows = {part.columns, {}, std::span(used, part.weights.size())};
    if (source_.linear)
      return batch_kernels(machine_.set).stage(source_, tile_, panel_.data(), kStride);
    // What a pass stages for the Gram matrix of squared loss, at weights of 1, is the terms.
    const Panel panel{panel_.data(), Precision::float64, kStride};
    sweep_kernels(machine_.set).sweep(source_, {}, nullptr, 0, count, space_, &panel, nullptr);
  }

  /// result = the tile's `columns` × a matrix with a row for each term.
  void multiply(const double* columns, std::span<const double> matrix, double* result) {
    const Index count = std::ssize(matrix) / size_;
    std::fill_n(result, count * kStride, 0.0);
    add_product(columns, matrix.data(), count, result);
  }

  Index first_row() const { return first_row_; }
  const double* terms() const { return panel_.data(); }
  double* margins() const { return &panel_[size_ * kStride]; }

  /// Calls visit(fit's number, its target, its margins) for a block of fits.
  template <class Visit>
  void for_each_fit(Index first, Index count, Visit visit) {
    double* margins = this->margins();
    for (Index k = 0; k < count; ++k) std::copy_n(tile_.offsets, tile_.rows, margins + k * kStride);
    if (!batch_.coefficients.empty())
      add_product(terms(), &batch_.coefficients[first * size_], count, margins);
    const auto fits = batch_.fits.subspan(first, count);
    for (Index k = 0, run = 1; k < count && fits[k].target != kNone; k += run) {
      for (run = 1; k + run < count && fits[k + run].target == fits[k].target + run;) ++run;
      batch_kernels(machine_.set)
          .gather(part_targets_, fits[k].target, run, &targets_[k * kBatchRows]);
    }
    for (Index k = 0; k < count; ++k)
      visit(first + k, fits[k].target == kNone ? tile_.target : &targets_[k * kBatchRows],
            margins + k * kStride);
  }

  /// gradients += termsᵀ × the block's slopes, which have replaced its margins.
  void add_gradients(Index count, double* gradients) {
    cross_kernel(machine_.set)({panel_.data(), Precision::float64, kStride, tile_.rows, 0, size_,
                                size_, size_ + count, 1, gradients, size_, size_},
                               ahead_);
  }

 private:
  void add_product(const double* columns, const double* matrix, Index count, double* result) {
    dense_kernels(machine_.set)
        .add_product(result, kStride, 1,
                     {columns, Precision::float64, tile_.rows, size_, 1, kStride},
                     MatrixView::by_columns(matrix, size_, count), packed_.data());
  }

  const Machine& machine_;
  const RowBlock& rows_;
  const Batch& batch_;
  Index size_;
  Buffer<double> panel_;
  Buffer<double> targets_;
  Buffer<double> packed_;
  RowSource source_;
  SweepSpace space_;
  BatchTile tile_;
  Index first_row_ = 0;
  MatrixView part_targets_;
  Prefetcher ahead_;  ///< Of the next tile.
};

/// Calls visit(work, part) for each tile, and merge(part) for each chunk of tiles in order. A part
/// starts as a copy of `empty`.
template <class Part, class Visit, class Merge>
void over_tiles(const Machine& machine, const RowBlock& rows, const Batch& batch, const Part& empty,
                Visit visit, Merge merge) {
  constexpr Index kMaxChunks = 64;
  const Index count = rows.columns.rows;
  const Index chunk = round_up(divide_up(count, kMaxChunks), 2 * kBatchRows);
  const Index chunks = divide_up(count, chunk);
  const int threads = useful_threads(
      machine.threads, chunks,
      static_cast<double>(count * batch.size()) * static_cast<double>(batch.basis.size() + 10));
  const int slots = slots_for(threads);
  std::vector<std::unique_ptr<TileWork>> works(slots);
  for (auto& work : works) work = std::make_unique<TileWork>(machine, rows, batch);
  std::vector<Part> parts(slots, empty);
  reduce_in_order(
      chunks, threads, slots,
      [&](Index task, int slot) {
        parts[slot] = empty;
        for (Index row = task * chunk; row < std::min(count, (task + 1) * chunk);
             row += kBatchRows) {
          works[slot]->load(row);
          visit(*works[slot], parts[slot]);
        }
      },
      [&](int slot) { merge(parts[slot]); });
}

}  // namespace

BatchSums evaluate_batch(const Machine& machine, const RowBlock& rows, const Batch& batch) {
  const Index size = batch.basis.size();
  const BatchKernels& kernels = batch_kernels(machine.set);
  const BatchSums empty{std::vector<double>(size * batch.size()),
                        std::vector<RowTotals>(batch.size())};
  BatchSums sums = empty;
  over_tiles(
      machine, rows, batch, empty,
      [&](TileWork& work, BatchSums& part) {
        for (Index first = 0; first < batch.size(); first += kBlockFits) {
          const Index count = std::min(kBlockFits, batch.size() - first);
          work.for_each_fit(first, count, [&](Index k, const double* target, double* margins) {
            kernels.slopes(batch, batch.fits[k], work.tile(), target, margins, part.totals[k]);
          });
          work.add_gradients(count, &part.gradients[first * size]);
        }
      },
      [&](const BatchSums& part) { sums += part; });
  return sums;
}

std::vector<BatchScore> score_batch(const Machine& machine, const RowBlock& rows,
                                    const Batch& batch, const Leverages& leverages) {
  struct Part {
    std::vector<BatchScore> scores;
    std::vector<double> squares;  ///< Of each row's products with the directions.
    std::vector<double> leverages;
  };
  const Index size = batch.basis.size();
  const BatchKernels& kernels = batch_kernels(machine.set);
  const Part empty{std::vector<BatchScore>(batch.size()),
                   std::vector<double>(kStride * std::ssize(leverages.directions) / size),
                   std::vector<double>(kStride * std::ssize(leverages.factors) / size)};
  std::vector<BatchScore> scores = empty.scores;
  over_tiles(
      machine, rows, batch, empty,
      [&](TileWork& work, Part& part) {
        if (!part.leverages.empty()) {
          work.multiply(work.terms(), leverages.directions, part.squares.data());
          for (double& product : part.squares) product *= product;
          work.multiply(part.squares.data(), leverages.factors, part.leverages.data());
        }
        const auto score = [&](Index k, const double* target, const double* margins) {
          const BatchFit& fit = batch.fits[k];
          part.scores[k] += kernels.score(
              batch, fit, work.tile(), target, margins,
              part.leverages.empty() ? nullptr : &part.leverages[fit.leverage * kStride]);
        };
        for (Index first = 0; first < batch.size(); first += kBlockFits)
          work.for_each_fit(first, std::min(kBlockFits, batch.size() - first), score);
      },
      [&](const Part& part) { add_each(scores, part.scores); });
  return scores;
}

LabelSums over_label_tiles(const Machine& machine, const RowBlock& rows, const Basis& basis,
                           std::span<const double> coefficients, bool multiplies,
                           const LabelVisitor& visit) {
  const Index labels = std::ssize(coefficients) / basis.size();
  const std::vector<BatchFit> fits(labels);
  const LabelSums empty{{}, std::vector<double>(multiplies ? coefficients.size() : 0)};
  LabelSums sums = empty;
  over_tiles(
      machine, rows, {basis, {.labels = static_cast<int>(labels)}, fits}, empty,
      [&](TileWork& work, LabelSums& part) {
        const BatchTile& tile = work.tile();
        work.multiply(work.terms(), coefficients, work.margins());
        part.totals += visit(work.first_row(), {tile.rows, labels, tile.target, tile.weights,
                                                work.margins(), kStride});
        if (multiplies) work.add_gradients(labels, part.matrix.data());
      },
      [&](const LabelSums& part) {
        sums.totals += part.totals;
        add_each(sums.matrix, part.matrix);
      });
  return sums;
}

std::vector<double> fit_groups(const Machine& machine, const RowBlock& rows,
                               const SmallFits& fits) {
  constexpr Index kTaskGroups = 16 * kMaxLanes;
  const Index count = std::ssize(fits.groups);
  const Index tasks = divide_up(count, kTaskGroups);
  std::vector<double> answers = large_vector<double>(count * fits.problem.answer_size());
  const int threads = useful_threads(machine.threads, tasks, 5000 * static_cast<double>(count));
  for_each_task(tasks, threads, [&](Index task, int) {
    const Index first = task * kTaskGroups;
    SmallFits part = fits;
    part.groups = fits.groups.subspan(first, std::min(kTaskGroups, count - first));
    batch_kernels(machine.set).fit_groups(rows, part, &answers[first * fits.problem.answer_size()]);
  });
  return answers;
}

}  // namespace talweg::cpu
