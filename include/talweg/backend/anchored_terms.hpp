#pragma once

#include <cstdint>
#include <numeric>
#include <vector>

#include "talweg/backend/rows.hpp"

namespace talweg {

using RowEntry = std::pair<std::int32_t, double>;

/// A sparse row's columns and values, in order of column. They are kept in `room`.
inline std::span<const RowEntry> sorted_row(const MatrixView& matrix, Index row,
                                            std::vector<RowEntry>& room) {
  room.clear();
  matrix.visit_row(row, [&](Index column, double value) {
    room.emplace_back(static_cast<std::int32_t>(column), value);
  });
  if (!matrix.compressed()) std::ranges::sort(room, {}, &RowEntry::first);
  return room;
}

/// Where a basis's terms can be other than zero in sparse rows. A term with a factor that is not
/// shifted needs an entry in that factor's column, its anchor. So a pass goes through the entries,
/// and never through all the terms.
struct AnchoredTerms {
  AnchoredTerms(const Basis& basis, Index columns) : anchors(basis.size()), starts(columns + 2) {
    // A column that few terms share is a level, say, and not the number that each level multiplies.
    std::vector<std::int32_t> uses(columns);
    const auto for_each_factor = [&](Index j, auto visit) {
      for (Index k = j; k != kNone && basis.terms[k].column != kNone; k = basis.terms[k].parent) {
        if (basis.terms[k].shift == 0) visit(basis.terms[k].column);
      }
    };
    for (Index j = 0; j < basis.size(); ++j)
      for_each_factor(j, [&](Index column) { ++uses[column]; });
    for (Index j = 0; j < basis.size(); ++j) {
      Index anchor = columns;
      for_each_factor(j, [&](Index column) {
        if (anchor == columns || uses[column] < uses[anchor]) anchor = column;
      });
      anchors[j] = static_cast<std::int32_t>(anchor);
      ++starts[anchor];
    }
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    terms.resize(anchors.size());
    for (Index j = basis.size() - 1; j >= 0; --j)
      terms[--starts[anchors[j]]] = static_cast<std::int32_t>(j);
  }

  /// For each term. One past the last column stands for every row.
  std::vector<std::int32_t> anchors;
  /// Anchor c has the `terms` from starts[c] up to starts[c + 1].
  std::vector<std::int32_t> starts;
  std::vector<std::int32_t> terms;
};

}  // namespace talweg
