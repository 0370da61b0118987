#include "cpu/level_passes.hpp"

#include "cpu/term_tiles.hpp"

namespace talweg::cpu {
namespace {

constexpr Index kTileRows = TermTile::kRows;

/// Adds tiles to a LevelGram. A group of terms lies wholly inside the border, or wholly outside.
class LevelAdder {
 public:
  LevelAdder(std::span<const TermGroup> groups, std::span<const Index> border, Index size)
      : groups_(groups), stride_(std::ssize(border) + 1), places_(size) {
    for (Index k = 0; k < std::ssize(border); ++k)
      places_[border[k]] = static_cast<std::int32_t>(k);
    for (Index f = 0; f < std::ssize(groups); ++f)
      (std::ranges::binary_search(border, groups[f].terms.front()) ? border_ : levels_)
          .push_back(f);
  }

  Index pairs_per_row() const { return std::ssize(levels_) * (std::ssize(levels_) - 1) / 2; }

  void add_border(const TermTile& tile, Index count, double* by_term) const {
    for (const Index f : border_) {
      const double* values = tile.column(f);
      for (const Index g : border_) {
        if (groups_[f].single() && groups_[g].single()) {
          if (g <= f)
            at(by_term, tile.term(f, 0), tile.term(g, 0)) += dot(values, tile.column(g), count);
          continue;
        }
        for (Index i = 0; i < count && g <= f; ++i)
          at(by_term, tile.term(f, i), tile.term(g, i)) += values[i] * tile.column(g)[i];
      }
    }
  }

  void add_levels(const TermTile& tile, Index count, double* by_term) const {
    for (const Index f : levels_) {
      const double* values = tile.column(f);
      std::array<double*, kTileRows> sums{};
      for (Index i = 0; i < count; ++i) {
        sums[i] = by_term + tile.term(f, i) * stride_;
        __builtin_prefetch(sums[i], 1);
        __builtin_prefetch(sums[i] + stride_ - 1, 1);
      }
      for (Index i = 0; i < count; ++i) sums[i][stride_ - 1] += values[i] * values[i];
      for (const Index g : border_) {
        const double* others = tile.column(g);
        if (groups_[g].single()) {
          const Index place = places_[tile.term(g, 0)];
          for (Index i = 0; i < count; ++i) sums[i][place] += values[i] * others[i];
        } else {
          for (Index i = 0; i < count; ++i)
            sums[i][places_[tile.term(g, i)]] += values[i] * others[i];
        }
      }
    }
  }

  void write_pairs(const TermTile& tile, Index count, LevelPair* next) const {
    for (const Index f : levels_) {
      for (const Index g : levels_) {
        for (Index i = 0; i < count && f < g; ++i) {
          *next++ = {static_cast<std::int32_t>(tile.term(f, i)),
                     static_cast<std::int32_t>(tile.term(g, i)),
                     tile.column(f)[i] * tile.column(g)[i]};
        }
      }
    }
  }

  /// So far, each pair of the border's terms is in either triangle.
  void complete(std::span<const Index> border, double* by_term) const {
    for (const Index j : border) {
      for (const Index i : border) {
        if (i < j) at(by_term, i, j) = at(by_term, j, i) += at(by_term, i, j);
      }
      by_term[(j + 1) * stride_ - 1] = at(by_term, j, j);
    }
  }

 private:
  double& at(double* by_term, Index term, Index in_border) const {
    return by_term[term * stride_ + places_[in_border]];
  }

  std::span<const TermGroup> groups_;
  Index stride_;
  std::vector<std::int32_t> places_;  ///< In the border.
  std::vector<Index> border_;         ///< Groups, as are the next.
  std::vector<Index> levels_;
};

}  // namespace

LevelGram sum_level_gram(const Machine& machine, const RowSource& source,
                         std::span<const Index> border) {
  const Index width = source.rows.columns.row_entries();
  TiledRows tiled(machine, source, 20 * width);
  const LevelAdder adder(tiled.groups, border, source.basis.size());
  const Index entries = source.basis.size() * (std::ssize(border) + 1);
  std::vector<std::vector<double>> parts(tiled.parts_for(entries, width));
  LevelGram gram{{}, large_vector<LevelPair>(tiled.rows * adder.pairs_per_row())};
  for_each_task(std::ssize(parts), tiled.threads,
                [&](Index part, int) { parts[part] = large_vector<double>(entries); });
  tiled.visit_parts(
      std::ssize(parts), [&](Index part, const TermTile& tile, Index first, Index count) {
        adder.add_border(tile, count, parts[part].data());
        adder.add_levels(tile, count, parts[part].data());
        adder.write_pairs(tile, count, gram.pairs.data() + first * adder.pairs_per_row());
      });
  gram.by_term = std::move(parts.front());
  for (const std::vector<double>& part : std::span(parts).subspan(1))
    add_scaled(gram.by_term.data(), 1, part.data(), entries);
  adder.complete(border, gram.by_term.data());
  return gram;
}

}  // namespace talweg::cpu

void talweg::visit_projections(const MatrixView& columns, const Basis& basis, InverseRoot root,
                               int threads, const ProjectionVisitor& visit) {
  using namespace cpu;
  const Machine machine{supported_instruction_sets().back(), threads};
  const RowSource source({columns}, basis);
  TiledRows tiled(machine, source, 4 * root.rank * columns.row_entries());
  const int slots = slots_for(tiled.threads);
  while (std::ssize(tiled.tiles) < slots) tiled.add_tile(machine, source);
  std::vector<std::vector<double>> products(slots);
  std::vector<Index> firsts(slots);
  const auto project = [&](Index task, int slot) {
    firsts[slot] = task * tiled.chunk;
    products[slot].assign(std::min(tiled.chunk, tiled.rows - firsts[slot]) * root.rank, 0);
    tiled.visit_chunk(task, slot, [&](const TermTile& tile, Index first, Index count) {
      double* to = &products[slot][(first - firsts[slot]) * root.rank];
      for (Index k = 0; k < tile.width(); ++k) {
        for (Index i = 0; i < count; ++i)
          __builtin_prefetch(&root.entries[tile.term(k, i) * root.rank]);
      }
      for (Index k = 0; k < tile.width(); ++k) {
        for (Index i = 0; i < count; ++i) {
          const double value = tile.column(k)[i];
          const double* from = &root.entries[tile.term(k, i) * root.rank];
          for (Index m = 0; m < root.rank; ++m) to[i * root.rank + m] += value * from[m];
        }
      }
    });
  };
  reduce_in_order(tiled.chunks, tiled.threads, slots, project,
                  [&](int slot) { visit(firsts[slot], products[slot]); });
}
