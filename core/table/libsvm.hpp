#pragma once

#include "core/table/source.hpp"
#include "talweg/table.hpp"

namespace talweg {

/// Whether a text starts with lines such as `1 3:0.5 17:2`.
bool looks_like_libsvm(std::string_view head);

/// The table has the target as its column `y`, and the rest as its features.
Table read_libsvm(const std::vector<std::shared_ptr<Source>>& sources, const ReadOptions& options);

}  // namespace talweg
