#pragma once

#include "core/objective/objective.hpp"

namespace talweg {

struct MultinomialStart {
  std::unique_ptr<Objective> objective;
  ExtendedVector coefficients;  ///< The best with no slope.
  bool clear_rank = true;  ///< No term is close to depending on others, or a penalty settles it.
};

/// Surveys the terms, and stacks them. Adding one function to every margin changes no probability,
/// so some coefficients are fixed: the first label's of each unpenalised slope, and one intercept.
MultinomialStart start_multinomial(const Problem& problem, bool in_monomials);

/// Σ w ℓ with no slope.
double null_multinomial_loss(const Objective& objective);

/// Whether some label has no row. With an intercept, its probability is then 0.
bool lacks_labels(const Objective& objective);

/// Of the coefficients that fit a penalised problem equally well, gives those whose intercepts add
/// up to zero, as scikit-learn's do. In a lasso, a term's lower median over the labels is zero.
void centre_over_labels(const Objective& objective, ExtendedVector& coefficients);

}  // namespace talweg
