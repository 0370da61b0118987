#pragma once

#include <functional>

#include "core/base/matrix.hpp"
#include "core/base/vector.hpp"

namespace talweg {

/// Solves (A + shift I) x = b for many shifts. Reflections that start from b bring A to tridiagonal
/// form, only as far as some shift has needed: Lanczos' method, with no loss of orthogonality.
class ShiftedSystems {
 public:
  /// Only the matrix's lower triangle is read. Its rounding is relative to at least `size`.
  ShiftedSystems(DenseMatrix matrix, Vector right, double size = 0);

  /// A column for each shift. It is NaN where the condition leaves fewer than nine digits, or
  /// `proceed` has returned false.
  DenseMatrix solve(std::span<const double> shifts, const std::function<bool()>& proceed);

 private:
  bool solve_reduced(double shift, std::span<double> x, const std::function<bool()>& proceed);
  bool well_conditioned(double shift, Index size) const;
  void reflect();
  void reflect_back(DenseMatrix& vectors) const;

  DenseMatrix matrix_;  ///< Its first columns hold the reflections' normals.
  Vector next_;         ///< What the next reflection turns onto an axis.
  Vector image_;        ///< With the last normal, an update that the rest of the matrix awaits.
  Vector factors_;
  Vector diagonal_;
  Vector beside_;   ///< The first is b's length.
  double largest_;  ///< About the largest eigenvalue.
};

}  // namespace talweg
