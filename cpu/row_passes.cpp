#include "cpu/row_passes.hpp"

#include <utility>

#include "cpu/banded_gram.hpp"
#include "cpu/extended_passes.hpp"
#include "cpu/kernels/cross.hpp"
#include "cpu/parallel.hpp"

namespace talweg::cpu {
namespace {

/// From this many terms on, a Gram matrix for each thread would crowd the caches.
constexpr Index kSharedGramTerms = 384;

class PanelBuffer {
 public:
  PanelBuffer(Precision precision, Index rows, Index terms)
      : precision_(precision),
        // The padding keeps columns out of each other's cache sets.
        stride_(std::min(full_rows(precision), round_up(rows, kTileUnit)) +
                kCacheLine / element_bytes(precision)),
        bytes_(stride_ * terms * element_bytes(precision)) {}

  static Index element_bytes(Precision precision) {
    return precision == Precision::float32 ? 4 : 8;
  }
  static Index full_rows(Precision precision) { return 2048 / element_bytes(precision); }

  Panel panel() const { return {bytes_.data(), precision_, stride_}; }

  /// The work of adding `rows` staged rows to columns [first, last) of a Gram matrix.
  CrossProducts products(Index rows, Index first, Index last, double* gram, Index size) const {
    return {bytes_.data(), precision_, stride_, round_up(rows, kTileUnit), 0, last, first, last, 1,
            gram,          size};
  }

 private:
  Precision precision_;
  Index stride_;
  Buffer<std::byte> bytes_;
};

}  // namespace

Index chunk_rows(Index rows, Index operations_per_row, Index unit) {
  constexpr Index kLeastOperations = Index{1} << 17;
  constexpr Index kMostChunks = 128;
  const Index wanted = divide_up(rows, round_up(kLeastOperations / operations_per_row + 1, unit));
  // A few chunks are shared best if they are equal, and even in number.
  const Index chunks = wanted <= 1 ? 1 : std::min(round_up(wanted, 2), kMostChunks);
  return round_up(std::max<Index>(divide_up(rows, chunks), 1), unit);
}

struct RowPasses::GramTotals {
  Sums sums;
  /// The gradient, Σ w ℓ″ φ and Σ w ℓ″ φ², one after another.
  std::vector<double> by_term;
};

RowPasses::RowPasses(const Machine& machine, RowSource source, LossFunction loss)
    : machine_(machine),
      kernels_(sweep_kernels(machine.set)),
      narrow_(narrow_kernel(machine.set)),
      source_(std::move(source)),
      loss_(loss),
      rows_(source_.rows.columns.rows),
      size_(source_.basis.size()) {}

Sums RowPasses::extended_gradient(const DoubleDouble* coefficients, double* margins) {
  return cpu::extended_gradient(machine_, source_, coefficients, margins);
}

Sums RowPasses::extended_curvature(SecondOrder order) {
  return cpu::extended_curvature(machine_, source_, order);
}

void RowPasses::prepare(int slots) {
  while (std::ssize(spaces_) < slots) spaces_.emplace_back(source_, has_room_for_moments_);
}

void RowPasses::make_room_for_moments() {
  if (std::exchange(has_room_for_moments_, true)) return;
  spaces_.clear();
  prepare(1);
}

const double* RowPasses::unless_zero(const double* coefficients) const {
  return std::all_of(coefficients, coefficients + size_, [](double weight) { return weight == 0; })
             ? nullptr
             : coefficients;
}

template <class Sweep, class Merge>
void RowPasses::in_chunks(double operations_per_row, Sweep sweep, Merge merge) {
  prepare(1);
  const Index chunk = chunk_rows(rows_, size_, spaces_.front().tile_rows);
  const Index chunks = divide_up(rows_, chunk);
  const int threads =
      useful_threads(machine_.threads, chunks, operations_per_row * static_cast<double>(rows_));
  const int slots = slots_for(threads);
  prepare(slots);
  reduce_in_order(
      chunks, threads, slots,
      [&](Index task, int slot) { sweep(task * chunk, std::min(rows_, (task + 1) * chunk), slot); },
      merge);
}

RowTotals RowPasses::gradient(const double* coefficients, double* gradient, double* margins) {
  coefficients = unless_zero(coefficients);
  RowTotals totals;
  std::fill_n(gradient, size_, 0.0);
  in_chunks(
      static_cast<double>(2 * size_ + (loss_.kind == Loss::squared ? 4 : 40)),
      [&](Index begin, Index end, int slot) {
        source_.narrow
            ? narrow_(source_, loss_, coefficients, begin, end, spaces_[slot], 0, margins)
            : kernels_.sweep(source_, loss_, coefficients, begin, end, spaces_[slot], nullptr,
                             margins);
      },
      [&](int slot) {
        totals += std::exchange(spaces_[slot].totals, {});
        kernels_.take_sums(spaces_[slot].lane_sums.data(), size_, gradient);
      });
  return totals;
}

void RowPasses::take_sums(int slot, GramTotals& totals) {
  totals.sums.totals += std::exchange(spaces_[slot].totals, {});
  kernels_.take_sums(spaces_[slot].lane_sums.data(), 3 * size_, totals.by_term.data());
}

Sums RowPasses::with_diagonals(const double* coefficients, Index diagonals, double* margins) {
  const Index count = diagonals * size_ - diagonals * (diagonals - 1) / 2;
  Sums sums{.gram = std::vector<double>(size_ * size_)};
  std::vector<double> gradient(size_);
  std::vector<double> pairs(count);
  in_chunks(
      static_cast<double>(2 * size_ + count),
      [&](Index begin, Index end, int slot) {
        narrow_(source_, loss_, coefficients, begin, end, spaces_[slot], diagonals, margins);
      },
      [&](int slot) {
        sums.totals += std::exchange(spaces_[slot].totals, {});
        kernels_.take_sums(spaces_[slot].lane_sums.data(), size_, gradient.data());
        kernels_.take_sums(spaces_[slot].pair_sums.data(), count, pairs.data());
      });
  sums.gradient = to_extended(gradient);
  auto next = pairs.begin();
  for (Index j = 0; j < size_; ++j) {
    for (Index i = j; i > std::max<Index>(j - diagonals, -1); --i)
      sums.gram[j * size_ + i] = *next++;
  }
  return sums;
}

Sums RowPasses::with_gram(const double* coefficients, Precision precision, double* margins) {
  coefficients = unless_zero(coefficients);
  if (source_.narrow) {
    const bool few = size_ <= kNarrowGramTerms;
    if (few || (precision == Precision::float32 && !source_.linear)) {
      Sums sums = with_diagonals(coefficients, few ? size_ : 2, margins);
      if (few || complete_from_band(source_.basis, sums.gram)) {
        mirror_upper_triangle(sums.gram, size_);
        return sums;
      }
      precision = Precision::float64;
    }
  }
  make_room_for_moments();
  GramTotals totals{{}, std::vector<double>(3 * size_)};
  std::vector<double>& gram = totals.sums.gram;
  gram = large_vector<double>(size_ * size_);
  if (size_ < kSharedGramTerms) {
    gram_by_rows(coefficients, precision, margins, totals);
  } else {
    gram_by_columns(coefficients, precision, margins, totals);
  }
  // Means and deviations define the penalty, so they are float64 even in a float32 matrix.
  for (Index j = 0; j < size_ && precision == Precision::float32; ++j) {
    if (source_.basis.intercept()) gram[j * size_] = totals.by_term[size_ + j];
    gram[j * size_ + j] = totals.by_term[2 * size_ + j];
  }
  mirror_upper_triangle(gram, size_);
  totals.sums.gradient = to_extended(std::span(totals.by_term).first(size_));
  return std::move(totals.sums);
}

/// Staging a float32 panel adds up the moments. No one reads this one, so its columns overlap.
Sums RowPasses::with_moments(const double* coefficients, double* margins) {
  coefficients = unless_zero(coefficients);
  make_room_for_moments();
  const Index height = spaces_.front().tile_rows;
  const Buffer<float> discarded(slots_for(machine_.threads) * height);
  GramTotals totals{{}, std::vector<double>(3 * size_)};
  in_chunks(
      static_cast<double>(4 * size_),
      [&](Index first, Index last, int slot) {
        const Panel panel{&discarded[slot * height], Precision::float32, 0};
        for (Index begin = first; begin < last; begin += height) {
          kernels_.sweep(source_, loss_, coefficients, begin, std::min(last, begin + height),
                         spaces_[slot], &panel, margins);
        }
      },
      [&](int slot) { take_sums(slot, totals); });
  const std::span<const double> by_term(totals.by_term);
  Sums sums = as_moments(to_extended(by_term.subspan(size_)));
  sums += {totals.sums.totals, to_extended(by_term.first(size_))};
  return sums;
}

/// Each thread takes chunks of rows, and has a Gram matrix of its own.
void RowPasses::gram_by_rows(const double* coefficients, Precision precision, double* margins,
                             GramTotals& totals) {
  const Index panel_rows = PanelBuffer::full_rows(precision);
  // A chunk must outweigh clearing and adding a large matrix, unless there would be too few.
  const Index unit = (size_ > 64 && rows_ > 32 * panel_rows ? 2 : 1) * panel_rows;
  const Index chunk = chunk_rows(rows_, 4 * size_, unit);
  const Index chunks = divide_up(rows_, chunk);
  const int threads =
      useful_threads(machine_.threads, chunks,
                     static_cast<double>(rows_ * size_) * static_cast<double>(size_ + 4) / 2);
  const int slots = slots_for(threads);
  prepare(slots);
  std::vector<PanelBuffer> panels;
  std::vector<Buffer<double>> grams;
  for (int slot = 0; slot < slots; ++slot) {
    panels.emplace_back(precision, rows_, size_);
    grams.emplace_back(size_ * size_);
  }
  const CrossKernel cross = cross_kernel(machine_.set);
  const Index blocks = size_ * size_ / (2 * kCrossUnit) + 1;
  reduce_in_order(
      chunks, threads, slots,
      [&](Index task, int slot) {
        grams[slot].clear();

        const Index last = std::min(rows_, (task + 1) * chunk);
        for (Index begin = task * chunk; begin < last; begin += panel_rows) {
          const Index end = std::min(last, begin + panel_rows);
          const Panel panel = panels[slot].panel();
          kernels_.sweep(source_, loss_, coefficients, begin, end, spaces_[slot], &panel, margins);
          Prefetcher ahead(source_.rows, end,
                           source_.linear ? std::min(last, end + panel_rows) : end, blocks);
          cross(panels[slot].products(end - begin, 0, size_, grams[slot].data(), size_), ahead);
        }
      },
      [&](int slot) {
        take_sums(slot, totals);
        for (Index j = 0; j < size_; ++j) {
          for (Index i = j * size_; i <= j * size_ + j; ++i) totals.sums.gram[i] += grams[slot][i];
        }
      });
}

/// The threads stage a few panels together, then each takes strips of one shared Gram matrix.
void RowPasses::gram_by_columns(const double* coefficients, Precision precision, double* margins,
                                GramTotals& totals) {
  const Index panel_rows = PanelBuffer::full_rows(precision);
  const Index strip = (size_ >= 1024 ? 8 : 4) * kCrossUnit;
  const Index strips = divide_up(size_, strip);
  const int threads =
      useful_threads(machine_.threads, strips,
                     static_cast<double>(rows_) * static_cast<double>(size_ * size_) / 2);
  const auto stagers = static_cast<int>(std::min<Index>(threads, divide_up(rows_, panel_rows)));
  prepare(stagers);
  std::vector<PanelBuffer> panels;
  panels.reserve(stagers);
  for (int k = 0; k < stagers; ++k) panels.emplace_back(precision, rows_, size_);
  const CrossKernel cross = cross_kernel(machine_.set);

  for (Index first = 0; first < rows_; first += stagers * panel_rows) {
    const Index staged = std::min<Index>(stagers, divide_up(rows_ - first, panel_rows));
    const auto rows_in = [&](Index k) {
      return std::min(panel_rows, rows_ - first - k * panel_rows);
    };
    reduce_in_order(
        staged, stagers, stagers,
        [&](Index k, int slot) {
          const Panel panel = panels[k].panel();
          const Index begin = first + k * panel_rows;
          kernels_.sweep(source_, loss_, coefficients, begin, begin + rows_in(k), spaces_[slot],
                         &panel, margins);
        },
        [&](int slot) { take_sums(slot, totals); });
    for_each_task(strips, threads, [&](Index task, int) {
      const Index column = (strips - 1 - task) * strip;  // The tallest strips go first.
      Prefetcher none;
      for (Index k = 0; k < staged; ++k) {
        cross(panels[k].products(rows_in(k), column, std::min(size_, column + strip),
                                 totals.sums.gram.data(), size_),
              none);
      }
    });
  }
}

}  // namespace talweg::cpu
