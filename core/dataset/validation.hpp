#pragma once

#include "talweg/backend/family.hpp"
#include "talweg/design.hpp"

// These read the host's rows, to name one that a backend's sums have shown to be unusable.
namespace talweg {

/// Every row counts once, and any finite target will do.
bool needs_no_census(const Design& design, Loss loss);

/// Throws InputError for a weight that is negative or not finite, an offset that is not finite, or
/// a target outside the loss's range.
void require_valid_rows(const Design& design, const LossFunction& loss);

/// Throws InputError if a predictor or the target is not finite.
void require_finite(const Design& design);

}  // namespace talweg
