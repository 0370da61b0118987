#pragma once

#include <functional>

#include "talweg/backend/backend.hpp"
#include "talweg/design.hpp"

// Cutting rows into parts, and merging what the parts answer.
namespace talweg {

using PartVisitor = std::function<void(ResidentRows& part, Index first_row)>;

/// Visits this process's rows in the host's memory, at most `max_rows` at a time.
void for_each_slice(const Design& design, Index max_rows,
                    const std::function<void(const RowBlock& slice, Index first_row)>& visit);

/// The same for one block, wherever it lies.
void for_each_slice(const RowBlock& block, Index max_rows,
                    const std::function<void(const RowBlock& slice, Index first_row)>& visit);

/// How many rows stay in the CPU's cache while several questions are asked of them.
Index cached_rows(const Design& design);

/// The selected rows of a part that starts at `first_row`. Null if there are none.
std::unique_ptr<ResidentRows> select_from(ResidentRows& part, Index first_row,
                                          const Selection& selection);

/// The rows' weights, but zero in those that are not selected.
std::vector<double> selected_weights(const RowBlock& rows, Index first_row,
                                     const Selection& selection);

/// Returns a changed block, given its first row's number in this process, and room for new values
/// that lasts as long as the block.
using BlockChange = std::function<RowBlock(RowBlock, Index first_row, std::vector<double>& room)>;

/// It borrows the rows. Those in memory are changed at once, and a stream's at each pass.
Design with_changed_blocks(Design design, const BlockChange& change);

/// Over all ranks. A rank with no rows has empty sums.
Sums merged(Ranks* ranks, Sums sums);
Meat merged(Ranks* ranks, Meat meat);

}  // namespace talweg
