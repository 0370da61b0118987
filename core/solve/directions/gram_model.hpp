#pragma once

#include "core/solve/directions/local_model.hpp"

namespace talweg {

/// Ridge needs only a factorisation, but along a path that would be one for each λ.
inline bool needs_proximal_model(const Problem& problem) {
  return !problem.penalty.quadratic() || (problem.on_path && problem.penalty.active());
}

/// The model from a float64 Gram matrix of the frame's basis. Null if the matrix is
/// too ill-conditioned for `most_condition`, or too near singular to tell.
std::unique_ptr<LocalModel> dense_gram_model(const Problem& problem, const Frame& frame,
                                             std::vector<double> gram, Gram kind,
                                             double most_condition);

/// The same with no penalty, where some terms clearly repeat others. Otherwise null.
std::unique_ptr<LocalModel> dependent_gram_model(const Problem& problem, const Frame& frame,
                                                 std::vector<double> gram);

/// The same from a double-double Gram matrix, at any rank. Throws InputError if a ridge penalty is
/// too small to be told from none.
std::unique_ptr<LocalModel> extended_gram_model(const Problem& problem, const Frame& frame,
                                                ExtendedVector gram);

}  // namespace talweg
