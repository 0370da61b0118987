#pragma once

#include "core/dataset/claims.hpp"
#include "core/dataset/executor.hpp"

namespace talweg {

/// For rows that are on a card alone, where the CPU cannot repeat a claim. It puts each claim's
/// question to the card again, of a random sample of the rows, and checks those answers in full.
/// That finds a fault that lasts. Throws Rejection.
void check_on_sample(Executor& executor, const Design& design, std::span<const Claim> claims,
                     std::uint64_t seed);

}  // namespace talweg
