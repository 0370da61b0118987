#pragma once

#include "core/solve/directions/local_model.hpp"

namespace talweg {

/// Least squares or ridge with more terms than rows, from Z Zᵀ in place of Zᵀ Z. The frame's state
/// must be monomial; its statistics are filled here. With `Gram::none`, Z Zᵀ is double-double and
/// may have any rank. Otherwise the result is null if its condition is above `most_condition`.
std::unique_ptr<LocalModel> row_space_model(const Problem& problem, Frame& frame, Gram kind,
                                            double most_condition);

}  // namespace talweg
