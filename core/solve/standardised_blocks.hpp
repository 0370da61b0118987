#pragma once

#include <functional>

#include "core/solve/local_model.hpp"

namespace talweg {

/// With Z the monomials, centred, divided by their scales and multiplied by √w, calls `consume`
/// with successive blocks of rows of Zᵀ. Fills the frame's statistics, and returns each
/// monomial's mean.
std::vector<double> for_each_standardised_block(
    const Problem& problem, Frame& frame, const std::function<void(const RowBlock&)>& consume);

}  // namespace talweg
