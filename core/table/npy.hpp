#pragma once

#include "core/table/source.hpp"
#include "talweg/table.hpp"

namespace talweg {

/// A table over a NumPy array. Floating-point values stay in the file's own mapping.
Table read_npy(const std::shared_ptr<Source>& source, const ReadOptions& options);

}  // namespace talweg
