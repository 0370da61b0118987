#pragma once

#include "core/objective/objective.hpp"
#include "core/solve/directions/pivoted_factor.hpp"

namespace talweg {

struct Dependence {
  std::unique_ptr<PivotedFactor> factor;
  std::vector<ExtendedVector> null_vectors;
};

/// For a few terms that repeat others, where the rest are far from doing so. A float64 Gram matrix
/// can only suspect that, so passes over the rows confirm each, at less cost than a double-double
/// matrix. Term j must come within `negligible[j]` of the others. Nothing if that is not so.
std::optional<Dependence> find_clear_dependence(const Objective& objective,
                                                std::span<const double> gram,
                                                std::span<const double> negligible);

}  // namespace talweg
