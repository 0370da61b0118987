#include "cpu/term_tiles.hpp"

#include <bit>

namespace talweg::cpu {

TermTile::TermTile(const Machine& machine, const RowSource& source,
                   std::span<const TermGroup> groups, const CompressedTerms* compressed)
    : machine_(machine),
      source_(source),
      groups_(groups),
      compressed_(compressed),
      width_(compressed != nullptr ? source.rows.columns.row_entries()
             : groups.empty()      ? source.basis.size()
                                   : std::ssize(groups)),
      made_{.terms = Buffer<std::int32_t>(source.rows.columns.sparse() ? kRows * width_ : 0),
            .values = Buffer<double>(kRows * width_)} {
  if (!source.rows.columns.sparse()) dense_.emplace(source, true);
}

void TermTile::make(Index first, Index count) {
  if (dense_) {
    const Panel panel{made_.values.data(), Precision::float64, kRows};
    return sweep_kernels(machine_.set)
        .sweep(source_, {}, nullptr, first, first + count, *dense_, &panel, nullptr);
  }
  if (compressed_ != nullptr) {
    make_compressed(first, count);
  } else {
    sparse_kernels(machine_.set)
        .make_terms({source_, groups_, {}, nullptr, {}, nullptr, extended_kernels(machine_.set)},
                    first, count, made_);
  }
  if (source_.rows.weights.empty()) return;
  std::array<double, kRows> roots{};
  for (Index i = 0; i < count; ++i) roots[i] = std::sqrt(source_.rows.weights[first + i]);
  for (Index k = 0; k < width_; ++k) {
    for (Index i = 0; i < count; ++i) made_.values[k * kRows + i] *= roots[i];
  }
}

/// Shorter rows are padded with zeros.
void TermTile::make_compressed(Index first, Index count) {
  TermLists<double>& lists = made_.lists;
  compressed_->make(first, count, lists);
  width_ = 1;
  for (Index i = 0; i < count; ++i)
    width_ = std::max(width_, lists.starts[i + 1] - lists.starts[i]);
  if (kRows * width_ > made_.values.size()) {
    made_.terms = Buffer<std::int32_t>(kRows * width_);
    made_.values = Buffer<double>(kRows * width_);
  }
  for (Index k = 0; k < width_; ++k) {
    for (Index i = 0; i < count; ++i) {
      const Index at = lists.starts[i] + k;
      const bool stored = at < lists.starts[i + 1];
      made_.terms[k * kRows + i] = stored ? lists.terms[at] : 0;
      made_.values[k * kRows + i] = stored ? lists.values[at] : 0;
    }
  }
}

TiledRows::TiledRows(const Machine& machine, const RowSource& source, Index operations_per_row)
    : rows(source.rows.columns.rows),
      chunk(TermTile::kRows * std::clamp<Index>(256 / (source.rows.columns.sparse()
                                                           ? source.rows.columns.row_entries()
                                                           : source.basis.size()),
                                                1, 16)),
      chunks(divide_up(rows, chunk)),
      threads(
          useful_threads(machine.threads, chunks, static_cast<double>(rows * operations_per_row))) {
  if (source.rows.columns.compressed()) {
    compressed.emplace(source);
  } else if (source.rows.columns.sparse()) {
    groups = groups_of(source);
  }
  for (int thread = 0; thread < threads; ++thread) add_tile(machine, source);
}

Index TiledRows::parts_for(Index sums, Index additions_per_row) const {
  constexpr Index kMaxParts = 16;
  return static_cast<Index>(std::bit_floor(static_cast<std::size_t>(
      std::clamp<Index>(rows * additions_per_row / (2 * sums + 1'000'000), 1, kMaxParts))));
}

}  // namespace talweg::cpu
