#include "cpu/row_terms.hpp"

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

/// Cuts the rows into chunks of whole tiles, with a tile for each of `slots_for(threads)`.
struct TiledRows {
  TiledRows(const Machine& machine, const RowSource& source, Index operations_per_row)
      : rows(source.rows.columns.rows),
        chunk(TermTile::kRows * std::clamp<Index>(256 / source.basis.size(), 1, 16)),
        chunks(divide_up(rows, chunk)),
        threads(useful_threads(machine.threads, chunks,
                               static_cast<double>(rows * operations_per_row))),
        groups(source.rows.columns.sparse() ? groups_of(source) : std::vector<TermGroup>()) {
    for (int slot = 0; slot < slots_for(threads); ++slot)
      tiles.emplace_back(machine, source, groups);
  }

  /// Calls visit(tile, first row, count) for each tile of a chunk.
  template <class Visit>
  void visit_chunk(Index task, int slot, Visit visit) {
    const Index end = std::min(rows, (task + 1) * chunk);
    for (Index first = task * chunk; first < end; first += TermTile::kRows) {
      const Index count = std::min(TermTile::kRows, end - first);
      tiles[slot].make(first, count);
      visit(tiles[slot], first, count);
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
  /// A chunk's scores, a row after another.
  struct Scores {
    std::vector<Index> clusters;
    std::vector<double> values;
    std::vector<Index> terms;  ///< Of each value, if the source is sparse.
  };
  const Index size = source.basis.size();
  const std::span<const int> clusters = source.rows.clusters.at(range.way);
  TiledRows tiled(machine, source, 8 * size);
  const Index width = tiled.tiles[0].width();
  const bool dense = tiled.tiles[0].dense();
  std::vector<Scores> scores(tiled.tiles.size(),
                             {{},
                              std::vector<double>(tiled.chunk * width),
                              std::vector<Index>(dense ? 0 : tiled.chunk * width)});
  const auto make_scores = [&](Index task, int slot) {
    Scores& own = scores[slot];
    own.clusters.clear();
    tiled.visit_chunk(task, slot, [&](const TermTile& tile, Index first, Index count) {
      for (Index i = 0; i < count; ++i) {
        const Index cluster = clusters[first + i] - range.first;
        const double weight = source.rows.weight(first + i);
        if (cluster < 0 || cluster >= range.count || !(weight > 0)) continue;
        const Index at = std::ssize(own.clusters) * width;
        const double factor = std::sqrt(weight) * factors[first + i];
        for (Index k = 0; k < width; ++k) own.values[at + k] = factor * tile.column(k)[i];
        for (Index k = 0; k < width && !dense; ++k) own.terms[at + k] = tile.term(k, i);
        own.clusters.push_back(cluster);
      }
    });
  };
  reduce_in_order(tiled.chunks, tiled.threads, slots_for(tiled.threads), make_scores,
                  [&](int slot) {
                    const Scores& own = scores[slot];
                    for (Index i = 0; i < std::ssize(own.clusters); ++i) {
                      double* sum = &sums[own.clusters[i] * size];
                      const double* values = &own.values[i * width];
                      if (dense) {
                        for (Index k = 0; k < width; ++k) sum[k] += values[k];
                      } else {
                        for (Index k = 0; k < width; ++k)
                          sum[own.terms[i * width + k]] += values[k];
                      }
                    }
                  });
}

}  // namespace talweg::cpu
