#pragma once

#include "core/objective/problem.hpp"

// Sums in double-double whose cost goes with the values that the rows store, and never with the
// square of the terms. Each row counts times √w.
namespace talweg {

struct ExactTermSums {
  ExtendedVector sums;  ///< Σ w φ, if there is an intercept.
  ExtendedVector squares;
};

ExactTermSums exact_term_sums(const Problem& problem, const Basis& basis);

/// Takes a row, its √w φ·weights for each label, and its √w (target − offset).
using ExactMarginVisitor = std::function<void(Index, const ExtendedVector&, DoubleDouble)>;

/// A multinomial has weights for each label in turn.
void visit_exact_margins(const Problem& problem, const Basis& basis,
                         std::span<const double> weights, const ExactMarginVisitor& visit);

/// Σ √w u φ, given each row's u, or a multinomial's for each label in turn.
ExtendedVector exact_products(const Problem& problem, const Basis& basis,
                              const ExtendedVector& by_row);

}  // namespace talweg
