#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>

namespace talweg {

/// Throws InputError if this machine, or its container, does not have `bytes` of memory for `what`.
void require_memory(double bytes, std::string_view what);

/// Throws InputError if a Gram matrix of this many terms, and its factor, would not fit.
void require_gram_memory(std::int64_t terms);

/// What was asked for, or else half of what is free. That is looked up only if `wanted` is large.
double memory_budget(std::optional<double> asked, double wanted);

/// How much of a larger whole to work on at once.
inline double stretch_bytes(double budget) { return std::min(budget / 8, 32e6); }

}  // namespace talweg
