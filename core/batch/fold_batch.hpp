#pragma once

#include "core/batch/gram_path.hpp"

namespace talweg {

/// Folds of so many rows have nearly one Hessian, and its making costs more than a few passes.
bool folds_step_together(const Problem& whole, int folds);

/// A path of penalties for a loss that is not quadratic, in all the folds of a partition. A few λ
/// in every fold step together, on one Hessian from all the rows, which only steers.
///
/// Returns each fold's coefficients, in its basis, for each penalty. They are empty where a fit
/// needs a descent of its own, as all that are left do once the problem's caller stops it.
std::vector<std::vector<Vector>> step_folds_together(
    const Problem& whole, std::span<const std::unique_ptr<GramFold>> folds,
    std::span<const Penalty> penalties, const std::function<bool(Index)>& report);

}  // namespace talweg
