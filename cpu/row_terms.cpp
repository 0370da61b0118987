#include "cpu/row_terms.hpp"

#include <array>

#include "cpu/term_tiles.hpp"

namespace talweg::cpu {
namespace {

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
  const Index parts = tiled.parts_for(std::ssize(sums), tiled.tiles[0].width());
  std::vector<std::vector<double>> others(parts - 1);
  for (std::vector<double>& other : others) other = large_vector<double>(sums.size());
  tiled.visit_parts(parts, [&](Index part, const TermTile& tile, Index first, Index count) {
    add_tile(tile, first, count, part == 0 ? sums.data() : others[part - 1].data());
  });
  for (const std::vector<double>& other : others)
    add_scaled(sums.data(), 1, other.data(), std::ssize(sums));
}

}  // namespace talweg::cpu
