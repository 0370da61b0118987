#pragma once

#include "core/table/csv/piece.hpp"

namespace talweg {

inline constexpr std::size_t kLeastPieceBytes = std::size_t{1} << 19U;

/// Whole records of one file.
struct Body {
  const Layout* layout;
  std::string_view text;
  Index first_line;
  /// The file's mapping, if its pages are to be given back once they are read.
  std::string_view mapping;
  std::size_t least_piece_bytes = kLeastPieceBytes;
  Index next_line = 0;  ///< The one after it, once it has been cut.
};

/// Calls work(piece) for each, on several threads. Rethrows the first piece's exception.
void for_each_piece(std::vector<Piece>& pieces, int threads,
                    const std::function<void(Piece&)>& work);

/// Cuts the bodies into pieces of at most about `most_bytes`, each with its first line and its
/// census. With `ranks`, which all have the same bodies, it returns this
/// rank's share.
std::vector<Piece> cut_into_pieces(std::span<Body> bodies, std::size_t most_bytes, int threads,
                                   Ranks* ranks);

}  // namespace talweg
