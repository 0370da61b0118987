#pragma once

#include "core/table/formats.hpp"
#include "core/table/stream_table.hpp"

// Parquet and Arrow files, through the module that links Apache Arrow's library.
namespace talweg {

Table read_arrow_files(std::span<const std::shared_ptr<Source>> sources, Format format,
                       const ReadOptions& options);

/// Each of the file's batches is a piece.
void stream_arrow_file(const std::shared_ptr<Source>& source, Format format,
                       const ReadOptions& options, const PieceVisitor& work);

}  // namespace talweg
