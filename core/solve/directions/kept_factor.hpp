#pragma once

#include "core/solve/directions/slope_hessian.hpp"

namespace talweg {

/// Solves (H + diag(shift)) x = right on an active set of a stored Hessian, where both change
/// little from one call to the next, as along a path. Terms join and leave a Cholesky factor one at
/// a time, and conjugate gradients make up for a changed shift until a new factor would have cost
/// less.
class KeptFactor {
 public:
  explicit KeptFactor(int threads) : threads_(threads) {}

  /// All the vectors have an entry for every term, and x is zero outside the active set. It leaves
  /// a residual of at most `tolerance` times the first. Returns false if the matrix is near
  /// singular.
  bool solve(SlopeHessian& hessian, std::span<const Index> active, const Vector& shift,
             const Vector& right, double tolerance, Vector& x, Vector& hessian_times_x);

  double condition() const;

 private:
  double* column(Index j) { return &upper_[j * stride_]; }
  Index size() const { return std::ssize(terms_); }

  bool factorise(const SlopeHessian& hessian, std::span<const Index> active, const Vector& shift);
  bool update(const SlopeHessian& hessian, std::span<const Index> active, const Vector& shift);
  bool append(const SlopeHessian& hessian, Index term, double shift);
  void remove(Index place);
  void substitute_forward(double* x, Index count);
  Vector apply_inverse(const Vector& right);

  int threads_;
  std::vector<Index> terms_;  ///< In the order of the factor.
  Vector shifts_;             ///< With which each was factorised.
  Vector upper_;              ///< R, by columns, where the matrix is RᵀR.
  Index stride_ = 0;
  Index extra_products_ = 0;  ///< That a new factor would have spared.
};

}  // namespace talweg
