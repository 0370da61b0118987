#pragma once

#include "core/table/csv/cutting.hpp"
#include "core/table/dates.hpp"

namespace talweg {

enum class Rows {
  data,  ///< Without totals.
  all,
};

/// Parses the pieces, of files that have the columns of `layout`, into one table, and adds what it
/// leaves out to `omissions`. It goes to a scratch file if it would take over half of `budget`
/// bytes. If the pieces are only part of a file, `date_orders` has what the rest has shown of each
/// column, and takes what they show.
Table assemble(const Layout& layout, std::vector<Piece> pieces, std::span<const ColumnUse> uses,
               const ReadOptions& options, Rows wanted, double budget, Omissions& omissions,
               std::span<DateOrder> date_orders = {});

}  // namespace talweg
