#pragma once

#include <functional>
#include <span>
#include <vector>

#include "talweg/ranks.hpp"

namespace talweg {

/// Gives the same values each time that it is called, a part at a time, with how many copies there
/// are of each.
using ValueStream = std::function<void(
    const std::function<void(std::span<const double> values, std::span<const double> copies)>&)>;

/// R's default quantiles (type 7) of the values on all ranks, exactly and in bounded memory. Empty
/// if there are no values.
std::vector<double> exact_quantiles(const ValueStream& stream, std::span<const double> shares,
                                    Ranks* ranks);

}  // namespace talweg
