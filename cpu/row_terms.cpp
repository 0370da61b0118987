#include "cpu/row_terms.hpp"

#include <bit>
#include <optional>

#include "cpu/kernels/sparse.hpp"
#include "cpu/kernels/sweep.hpp"
#include "cpu/parallel.hpp"

namespace talweg::cpu {
namespace {

/// √w φ of a few rows, by columns. A sparse source has a column for each group of terms.
class TermTile {
 public:
  static constexpr Index kRows = SparseSpace<double>::kRows;

  TermTile(const Machine& machine, const RowSource& source, std::span<const TermGroup> groups)
      : machine_(machine),
        source_(source),
        groups_(groups),
        width_(groups.empty() ? source.basis.size() : std::ssize(groups)),
        made_{.terms = Buffer<std::int32_t>(kRows * std::ssize(groups)),
              .values = Buffer<double>(kRows * width_)} {
    if (groups.empty()) dense_.emplace(source, true);
  }

  void make(Index first, Index count) {
    if (dense_) {
      const Panel panel{made_.values.data(), Precision::float64, kRows};
      return sweep_kernels(machine_.set)
          .sweep(source_, {}, nullptr, first, first + count, *dense_, &panel, nullptr);
    }
    sparse_kernels(machine_.set)
        .make_terms({source_, groups_, {}, nullptr, {}, nullptr, extended_kernels(machine_.set)},
                    first, count, made_);
    for (Index i = 0; i < count && !source_.rows.weights.empty(); ++i) {
      const double root = std::sqrt(source_.rows.weights[first + i]);
      for (Index k = 0; k < width_; ++k) made_.values[k * kRows + i] *= root;
    }
  }

  bool dense() const { return dense_.has_value(); }
  Index width() const { return width_; }
  const double* column(Index k) const { return &made_.values[k * kRows]; }
  Index term(Index k, Index row) const { return dense_ ? k : made_.terms[k * kRows + row]; }

 private:
  const Machine& machine_;
  const RowSource& source_;
  std::span<const TermGroup> groups_;
  Index width_;
  SparseSpace<double> made_;
  std::optional<SweepSpace> dense_;
};

/// Cuts the rows into chunks of whole tiles, with a tile for each thread.
struct TiledRows {
  TiledRows(const Machine& machine, const RowSource& source, Index operations_per_row)
      : rows(source.rows.columns.rows),
        chunk(TermTile::kRows * std::clamp<Index>(256 / source.basis.size(), 1, 16)),
        chunks(divide_up(rows, chunk)),
        threads(useful_threads(machine.threads, chunks,
                               static_cast<double>(rows * operations_per_row))),
        groups(source.rows.columns.sparse() ? groups_of(source) : std::vector<TermGroup>()) {
    for (int thread = 0; thread < threads; ++thread) tiles.emplace_back(machine, source, groups);
  }

  /// Calls visit(tile, first row, count) for each tile of a chunk.
  template <class Visit>
  void visit_chunk(Index task, int thread, Visit visit) {
    const Index end = std::min(rows, (task + 1) * chunk);
    for (Index first = task * chunk; first < end; first += TermTile::kRows) {
      const Index count = std::min(TermTile::kRows, end - first);
      tiles[thread].make(first, count);
      visit(tiles[thread], first, count);
    }
  }

  Index rows;
  Index chunk;
  Index chunks;
  int threads;
  std::vector<TermGroup> groups;
  std::vector<TermTile> tiles;
};

void dense_forms(const TermTile& tile, Index count, InverseRoot root, double* forms) {
  std::array<double, TermTile::kRows> entry{};
  for (Index k = 0; k < root.rank; ++k) {
    entry.fill(0);
    for (Index j = 0; j < tile.width(); ++j) {
      if (const double factor = root.entries[j * root.rank + k]; factor != 0)
        add_scaled(entry.data(), factor, tile.column(j), count);
    }
    for (Index i = 0; i < count; ++i) forms[i] += entry[i] * entry[i];
  }
}

void sparse_forms(const TermTile& tile, Index count, InverseRoot root, double* forms) {
  std::vector<double> product(root.rank);
  for (Index i = 0; i < count; ++i) {
    std::ranges::fill(product, 0.0);
    for (Index k = 0; k < tile.width(); ++k) {
      if (const double value = tile.column(k)[i]; value != 0)
        add_scaled(product.data(), value, &root.entries[tile.term(k, i) * root.rank], root.rank);
    }
    forms[i] = std::transform_reduce(product.begin(), product.end(), product.begin(), 0.0);
  }
}

}  // namespace

std::vector<double> weighted_forms(const Machine& machine, const RowSource& source,
                                   InverseRoot root) {
  TiledRows tiled(machine, source, root.rank * source.basis.size());
  std::vector<double> forms = large_vector<double>(tiled.rows);
  for_each_task(tiled.chunks, tiled.threads, [&](Index task, int thread) {
    tiled.visit_chunk(task, thread, [&](const TermTile& tile, Index first, Index count) {
      (tile.dense() ? dense_forms : sparse_forms)(tile, count, root, &forms[first]);
    });
  });
  return forms;
}

void add_by_cluster(const Machine& machine, const RowSource& source,
                    std::span<const double> factors, ClusterRange range, std::span<double> sums) {
  constexpr Index kMaxParts = 16;
  constexpr Index kRowsAhead = 8;
  const Index size = source.basis.size();
  const int* clusters = source.rows.clusters.at(range.way).data();
  TiledRows tiled(machine, source, 8 * size);
  const auto add_tile = [&](const TermTile& tile, Index first, Index count, double* to) {
    const auto sum_of = [&](Index row) {
      const Index cluster = clusters[row] - range.first;
      return cluster >= 0 && cluster < range.count ? to + cluster * size : nullptr;
    };
    const double* values = tile.column(0);
    for (Index i = 0; i < count; ++i) {
      const double* later = sum_of(std::min(first + i + kRowsAhead, tiled.rows - 1));
      for (Index k = 0; k < size && later != nullptr && tile.dense(); k += kMaxLanes)
        __builtin_prefetch(later + k, 1);
      double* sum = sum_of(first + i);
      const double weight = source.rows.weight(first + i);
      if (sum == nullptr || !(weight > 0)) continue;
      const double factor = (weight == 1 ? 1 : std::sqrt(weight)) * factors[first + i];
      if (tile.dense()) {
        for (Index k = 0; k < size; ++k) sum[k] += factor * values[k * TermTile::kRows + i];
      } else {
        for (Index k = 0; k < tile.width(); ++k) sum[tile.term(k, i)] += factor * tile.column(k)[i];
      }
    }
  };
  // Each part of the rows has sums of its own, as long as it outweighs them. The first has `sums`.
  const Index work = tiled.rows * tiled.tiles[0].width();
  const auto parts = static_cast<Index>(std::bit_floor(static_cast<std::size_t>(
      std::clamp<Index>(work / (2 * std::ssize(sums) + 1'000'000), 1, kMaxParts))));
  std::vector<std::vector<double>> others(parts - 1);
  for (std::vector<double>& other : others) other = large_vector<double>(sums.size());
  for_each_task(
      parts, std::min(tiled.threads, static_cast<int>(parts)), [&](Index part, int thread) {
        double* to = part == 0 ? sums.data() : others[part - 1].data();
        for (Index task = tiled.chunks * part / parts; task < tiled.chunks * (part + 1) / parts;
             ++task) {
          tiled.visit_chunk(task, thread, [&](const TermTile& tile, Index first, Index count) {
            add_tile(tile, first, count, to);
          });
        }
      });
  for (const std::vector<double>& other : others)
    add_scaled(sums.data(), 1, other.data(), std::ssize(sums));
}

}  // namespace talweg::cpu
