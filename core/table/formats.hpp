#pragma once

#include "core/table/source.hpp"
#include "talweg/table.hpp"

namespace talweg {

enum class Format { text, libsvm, npy, parquet, arrow_file, arrow_stream };

/// From the first bytes. Throws InputError for a format that is not read, with the way to convert
/// it, and for options that the format has no use for.
Format format_of(Source& source, const ReadOptions& options);

/// Throws InputError for an option that says how to read text, since `what` is none.
void refuse_text_options(const ReadOptions& options, std::string_view what);

}  // namespace talweg
