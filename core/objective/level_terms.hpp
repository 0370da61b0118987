#pragma once

#include "core/objective/objective.hpp"

namespace talweg {

/// For each stored column, whether it shares a slot with over `most` − 1 others, or is absorbed.
std::vector<bool> level_columns(const Design& design, Index most);

/// A design's terms, as elimination sees them: a few groups of levels, each with at most one term
/// in any row, and a border of other terms.
struct LevelTerms {
  std::vector<Index> border;
  std::vector<bool> in_largest_group;
};

/// Unset unless the terms are of that kind, and the penalty lets the levels be eliminated.
std::optional<LevelTerms> level_terms(const Problem& problem);

/// The same function of the border's coefficients alone.
Objective border_objective(const Problem& problem, const Objective& whole,
                           std::span<const Index> border);

/// Those terms, which must include their own parents.
Basis part_of(const Basis& basis, std::span<const Index> terms);

}  // namespace talweg
