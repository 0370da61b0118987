#include "core/dataset/parts.hpp"
#include <utility>

#include "core/base/across_ranks.hpp"

namespace talweg {

void for_each_slice(const Design& design, Index max_rows,
                    const std::function<void(const RowBlock&, Index)>& visit) {
  Index passed = 0;
  design.for_each_block([&](const RowBlock& block) {
    for_each_slice(block, max_rows,
                   [&](const RowBlock& slice, Index first) { visit(slice, passed + first); });
    passed += block.columns.rows;
  });
}

void for_each_slice(const RowBlock& block, Index max_rows,
                    const std::function<void(const RowBlock&, Index)>& visit) {
  const Index rows = block.columns.rows;
  for (Index first = 0; first < rows; first += max_rows)
    visit(block.slice(first, std::min(max_rows, rows - first)), first);
}

Index cached_rows(const Design& design) {
  constexpr Index kCachedEntries = Index{1} << 21;
  constexpr Index kMinRows = 8192;  // Enough to outweigh adding up a Gram matrix for each fold.
  const MatrixView& shape = design.rows.columns;
  return std::max(shape.sparse() ? kMinRows + 8 * shape.columns / shape.row_entries() : kMinRows,
                  kCachedEntries / (4 + shape.row_entries()));
}

std::unique_ptr<ResidentRows> select_from(ResidentRows& part, Index first_row,
                                          const Selection& selection) {
  if (selection.rows.empty()) return part.select(selection);
  Selection own{{std::ranges::lower_bound(selection.rows, first_row),
                 std::ranges::lower_bound(selection.rows, first_row + part.rows())}};
  for (Index& row : own.rows) row -= first_row;
  return own.rows.empty() ? nullptr : part.select(own);
}

std::vector<double> selected_weights(const RowBlock& rows, Index first_row,
                                     const Selection& selection) {
  std::vector<double> weights(rows.columns.rows);
  for (Index i = 0; i < rows.columns.rows && selection.rows.empty(); ++i)
    weights[i] = (rows.folds[i] == selection.fold) == selection.held_out ? rows.weight(i) : 0;
  for (auto row = std::ranges::lower_bound(selection.rows, first_row);
       row != selection.rows.end() && *row < first_row + rows.columns.rows; ++row)
    weights[*row - first_row] += rows.weight(*row - first_row);
  return weights;
}

Design with_changed_blocks(Design design, const BlockChange& change) {
  if (!design.stream) {
    const auto owned =
        std::make_shared<std::pair<std::vector<double>, std::shared_ptr<const void>>>();
    design.rows = change(design.rows, 0, owned->first);
    owned->second = std::exchange(design.storage, owned);
    return design;
  }
  RowStream stream = *design.stream;
  stream.for_each = [change, blocks = design.stream](const BlockVisitor& visit) {
    Index first = 0;
    std::vector<double> room;
    blocks->for_each([&](const RowBlock& block) {
      visit(change(block, first, room));
      first += block.columns.rows;
    });
  };
  design.stream = std::make_shared<RowStream>(std::move(stream));
  design.storage = nullptr;
  return design;
}

Sums merged(Ranks* ranks, Sums sums) {
  if (ranks == nullptr) return sums;
  struct Outline {
    RowTotals totals;
    std::array<std::size_t, 6> sizes;
  };
  const std::array vectors{&sums.gradient, &sums.extended_gram, &sums.term_sums,
                           &sums.term_squares};
  Outline own{std::exchange(sums.totals, {}), {}};
  for (std::size_t k = 0; k < vectors.size(); ++k) own.sizes.at(k) = vectors.at(k)->size();
  own.sizes[4] = sums.gram.size();
  own.sizes[5] = sums.blocks.size();
  for (const Outline& other : joined(ranks, std::vector{own})) {
    sums.totals += other.totals;
    own.sizes = std::max(own.sizes, other.sizes);
  }
  for (std::size_t k = 0; k < vectors.size(); ++k) {
    vectors.at(k)->resize(own.sizes.at(k));
    ranks->add(*vectors.at(k));
  }
  sums.gram.resize(own.sizes[4]);
  sums.gram = added(ranks, std::move(sums.gram));
  sums.blocks.resize(own.sizes[5]);
  if (!sums.blocks.empty()) sums.blocks = added(ranks, std::move(sums.blocks));
  return sums;
}

Meat merged(Ranks* ranks, Meat meat) {
  return {merged(ranks, std::move(meat.sums)), merged(ranks, meat.leverages)};
}

}  // namespace talweg
