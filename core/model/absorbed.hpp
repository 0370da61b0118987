#pragma once

#include "talweg/fit.hpp"

// The solver fits the levels after a `|` as terms. A finished fit keeps them as offsets, one for
// each level, so that all else sees a model of the other terms alone.
namespace talweg {

bool absorbs(const Model& model);

/// Each category's name, and its count of levels.
std::vector<std::pair<std::string, Index>> absorbed_levels(const Model& model);

/// Throws InputError for options that cannot go with a `|`.
void require_absorbable(const Design& design, const FitOptions& options);

/// Moves the levels out of the fit's terms, and the intercept too unless nothing else is left.
void absorb(const Design& design, Fit& fit);

/// The model's terms that the fit does not list: 1 for such an intercept, or else 0.
inline Index hidden_terms(const Model& model) {
  return absorbs(model) && model.basis.size() > 1 ? 1 : 0;
}

/// The same rows, as the finished model takes them.
Design absorbed_design(const Design& design, const Table& table, const Model& model);

}  // namespace talweg
