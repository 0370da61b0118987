#pragma once

#include "core/formula/recipe.hpp"

namespace talweg {

/// What the categories after a `|` mean for the rows, by fixest's conventions.
///
/// A level whose rows all pull its effect the same way for ever has no optimum, and they are
/// dropped. A level with one row, a singleton, fits it exactly. That row stays, so that it has a
/// prediction, but it is not counted in standard errors. Either can make more of both.
struct Absorption {
  std::vector<bool> dropped;  ///< For each of the table's rows. Empty if this process drops none.
  Index dropped_rows = 0;     ///< On all ranks.
  std::vector<std::string> notices;
  AbsorbedCounts counts;
};

using TargetsOf = std::function<std::vector<double>(const RowSelection&)>;

/// Throws InputError if no row is left.
Absorption absorb_levels(const Formula& formula, const TableTerms& terms, const TrainingRows& rows,
                         const TargetsOf& targets_of);

}  // namespace talweg
