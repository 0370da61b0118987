#pragma once

#include "core/compare/extended_matrix.hpp"
#include "core/objective/problem.hpp"
#include "talweg/compare.hpp"

namespace talweg {

/// What a backend computes by itself. The CPU's refinement would hide a fault in any of it.
struct RawResults {
  ExtendedVector gram;
  ExtendedVector float32_gram;
  /// RᵀR, with R the backend's Cholesky factor of `definite_gram`. Empty if it has none.
  ExtendedVector refactored;
  ExtendedVector gradient;
  /// After a few plain steps from the Gram matrix, then as many from the rows.
  ExtendedVector stepped;
  /// The model's minimum from that Gram matrix and gradient. Empty if it is too ill-conditioned.
  ExtendedVector unrefined;
};

/// Compares raw results, in the basis in which the fit's method works.
class RawChecks {
 public:
  explicit RawChecks(const Problem& problem);

  /// The Gram matrix, bordered by the target's cross products, in double-double.
  const ExtendedMatrix& moments() const { return moments_; }

  RawResults exact() const;
  RawResults measure(Backend& backend) const;
  std::vector<Check> compare(const RawResults& a, const RawResults& b) const;

 private:
  /// The leading terms' exact Gram matrix, scaled to a unit diagonal and shrunk toward that.
  std::vector<double> definite_gram() const;
  ExtendedVector refactored(Backend& backend) const;
  ExtendedVector unrefined_weights(const RawResults& results, double* condition) const;

  const Problem& problem_;
  Index size_;
  Basis basis_;
  ExtendedMatrix moments_;
  std::vector<double> norms_;
  std::vector<double> probe_;  ///< Weights at which every term adds to the gradient.
  double step_ = 0;
};

}  // namespace talweg
