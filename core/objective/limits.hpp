#pragma once

#include "core/objective/penalty.hpp"
#include "talweg/design.hpp"
#include "talweg/options.hpp"

// From the names in the options' penalty factors and bounds to a design's terms.
namespace talweg {

inline bool has_bounds(const FitOptions& options) {
  return options.nonnegative || !options.bounds.empty();
}

inline bool has_limits(const FitOptions& options) {
  return has_bounds(options) || !options.penalty_factors.empty();
}

/// It passes over names that the design lacks, as a fold's or a lower degree's may.
Penalty penalty_for(const Design& design, const FitOptions& options);

/// Throws InputError for a factor or bound that is out of range.
void validate_limits(const FitOptions& options);

/// Throws InputError for a name that is no term's or variable's, or a list of the wrong length.
void require_known_terms(const Design& design, const FitOptions& options);

}  // namespace talweg
