#pragma once

#include "core/base/vector.hpp"
#include "core/objective/scalar_maths.hpp"
#include "core/solve/problem.hpp"

namespace talweg {

/// Turns each row's η, in the basis's units, into w ℓ″.
inline Vector row_curvatures(const RowBlock& rows, const Basis& basis, LossFunction loss,
                             Vector margins) {
  for (Index i = 0; i < rows.columns.rows; ++i) {
    const double target = (rows.target[i] - basis.target_shift) * basis.target_scale;
    margins[i] = shared::weighted_loss(loss, margins[i], target, rows.weight(i)).curvature;
  }
  return margins;
}

}  // namespace talweg
