#pragma once

#include "core/table/source.hpp"
#include "core/table/stream_table.hpp"

// The ways into the reader of delimited text.
namespace talweg {

Table read_csv(std::vector<std::shared_ptr<Source>> sources, const ReadOptions& options);

/// As stream_in_parallel.
void stream_csv(Source& source, const ReadOptions& options, Index names, const PieceVisitor& work);

}  // namespace talweg
