#pragma once

#include "core/table/csv/piece.hpp"

namespace talweg {

/// What some rows with a label such as Total turn out to be. They are counted through the pieces.
struct Totals {
  std::vector<Index> rows;       ///< Those that hold sums.
  std::optional<Index> doubted;  ///< The first that has numbers, and yet is data.
};

/// A row is a total if each of its numbers, in whatever column, is to its printed digits the sum
/// of the rows since the last labelled one, or up to the next, or of all. If any row with the same
/// label is not, the label is a name. The pieces have been parsed, and all ranks must call it.
Totals find_totals(const Layout& layout, std::span<const Piece> pieces,
                   const MissingValues& missing, int threads, Ranks* ranks);

}  // namespace talweg
