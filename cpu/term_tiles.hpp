#pragma once

#include <optional>

#include "cpu/kernels/sparse.hpp"
#include "cpu/kernels/sweep.hpp"
#include "cpu/machine.hpp"
#include "cpu/parallel.hpp"

namespace talweg::cpu {

/// √w φ of a few rows, by columns. Of sparse rows, a column's term varies from row to row.
class TermTile {
 public:
  static constexpr Index kRows = SparseSpace<double>::kRows;

  /// Sparse rows come with their groups of terms, or else are compressed.
  TermTile(const Machine& machine, const RowSource& source, std::span<const TermGroup> groups,
           const CompressedTerms* compressed);

  void make(Index first, Index count);

  bool dense() const { return dense_.has_value(); }
  Index width() const { return width_; }
  const double* column(Index k) const { return &made_.values[k * kRows]; }
  Index term(Index k, Index row) const { return dense_ ? k : made_.terms[k * kRows + row]; }

 private:
  void make_compressed(Index first, Index count);

  const Machine& machine_;
  const RowSource& source_;
  std::span<const TermGroup> groups_;
  const CompressedTerms* compressed_;
  Index width_;
  SparseSpace<double> made_;
  std::optional<SweepSpace> dense_;
};

/// Cuts the rows into chunks of whole tiles, with a tile for each thread.
struct TiledRows {
  TiledRows(const Machine& machine, const RowSource& source, Index operations_per_row);
  TiledRows(const TiledRows&) = delete;
  TiledRows& operator=(const TiledRows&) = delete;

  void add_tile(const Machine& machine, const RowSource& source) {
    tiles.emplace_back(machine, source, groups, compressed ? &*compressed : nullptr);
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

  /// Calls visit(part, tile, first row, count) for each tile of that many parts of the rows.
  template <class Visit>
  void visit_parts(Index parts, Visit visit) {
    for_each_task(parts, std::min(threads, static_cast<int>(parts)), [&](Index part, int thread) {
      for (Index task = chunks * part / parts; task < chunks * (part + 1) / parts; ++task) {
        visit_chunk(task, thread, [&](const TermTile& tile, Index first, Index count) {
          visit(part, tile, first, count);
        });
      }
    });
  }

  /// How many parts of the rows may have sums of their own, and still outweigh them.
  Index parts_for(Index sums, Index additions_per_row) const;

  Index rows;
  Index chunk;
  Index chunks;
  int threads;
  std::vector<TermGroup> groups;
  std::optional<CompressedTerms> compressed;
  std::vector<TermTile> tiles;
};

}  // namespace talweg::cpu
