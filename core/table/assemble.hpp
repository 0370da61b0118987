#pragma once

#include "core/table/cutting.hpp"

namespace talweg {

enum class Rows {
  data,  ///< Without empty rows and totals.
  all,
};

/// Parses the pieces, of files that have the columns of `layout`, into one table. It goes to a
/// scratch file if it would take over half of `budget` bytes.
Table assemble(const Layout& layout, std::vector<Piece> pieces, std::span<const ColumnUse> uses,
               const ReadOptions& options, Rows wanted, double budget);

}  // namespace talweg
