#pragma once

#include <string_view>

namespace talweg {

/// Throws InputError if this machine does not have `bytes` of memory for `what`.
void require_memory(double bytes, std::string_view what);

}  // namespace talweg
