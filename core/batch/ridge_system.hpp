#pragma once

#include "core/base/matrix.hpp"
#include "core/solve/directions/slope_hessian.hpp"

namespace talweg {

/// Squared loss's Gram matrix in the slopes that the penalty sees, with the intercept always at its
/// best. Ridge adds λ × `divisor` to its diagonal.
class RidgeSystem {
 public:
  RidgeSystem(const Objective& objective, const Vector& gram);

  DenseMatrix matrix() const;
  /// Given the gradient at zero.
  Vector right_side(const ExtendedVector& gradient) const;
  /// The basis's coefficients for some slopes, with the intercept that goes with that gradient.
  Vector in_basis(std::span<const double> slopes, const ExtendedVector& gradient) const;

 private:
  const Objective& objective_;
  std::unique_ptr<SlopeHessian> hessian_;
  Vector sizes_;  ///< Of the terms, in the penalty's units.
};

/// The eigenvectors of that matrix, and the intercept, as coefficients V in the basis. For every λ,
/// the inverse of the Hessian is V diag(factors(λ)) Vᵀ.
class Spectrum {
 public:
  Spectrum(const Objective& objective, const Vector& gram) : Spectrum(objective, gram, 0) {}
  /// For λ = 0 alone, in the basis's own terms. That many of the least eigenvalues count as 0.
  static Spectrum unpenalised(const Objective& objective, const Vector& gram, Index nullity);

  const DenseMatrix& directions() const { return directions_; }
  /// NaN for the intercept, which is not penalised, and for the zeros that stand for constant
  /// terms.
  double eigenvalue(Index j) const { return eigenvalues_[j]; }
  double shift(double lambda) const { return lambda * divisor_; }
  /// A column for each λ.
  DenseMatrix factors(std::span<const double> lambdas) const;
  /// The condition at this λ leaves nine digits.
  bool resolves(double lambda) const;

 private:
  Spectrum(const Objective& objective, const Vector& gram, Index nullity);

  DenseMatrix directions_;
  Vector eigenvalues_;
  double divisor_;
  double least_ = 1;
  double largest_ = 1;
};

/// Of several targets, less any offsets.
struct TargetMoments {
  DenseMatrix moments;  ///< Σ w t φ, with a column for each.
  std::vector<RowTotals> totals;
};

TargetMoments moments_of(Dataset& rows, const Basis& basis, std::span<const BatchFit> targets);

}  // namespace talweg
