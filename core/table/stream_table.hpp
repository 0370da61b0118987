#pragma once

#include "talweg/table.hpp"

namespace talweg {

using PieceVisitor = std::function<PieceFinish(const Table&)>;

/// As stream_table, but `work` is called on several threads at once, while its piece is in their
/// cache. The more `names` it looks up in each piece, the larger the pieces are.
void stream_in_parallel(const std::string& path, const ReadOptions& options, Index names,
                        const PieceVisitor& work);

}  // namespace talweg
