#pragma once

#include "core/objective/objective.hpp"

namespace talweg {

struct Survey {
  std::unique_ptr<Objective> objective;
  Sums at_zero;  ///< Of squared loss, with any Gram matrix that was asked for.
};

/// The first pass over the rows: it chooses a stable basis, and finds its terms' statistics. Throws
/// InputError for a value that is not finite.
Survey survey(const Problem& problem, bool in_monomials, Curvature wanted = {});

/// False if sums of squared loss at zero show that the sample missed values which matter to the
/// basis: its terms overflow or underflow, or a few rows dominate a power.
bool well_scaled(const Problem& problem, const Basis& basis, const Sums& at_zero);

/// Fills in the statistics from such sums. Moments are enough for a linear basis.
void describe_terms(Objective& objective, const Sums& at_zero, Arithmetic arithmetic);

}  // namespace talweg
