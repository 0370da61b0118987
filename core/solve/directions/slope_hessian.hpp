#pragma once

#include "core/base/vector.hpp"
#include "core/solve/directions/direction.hpp"

namespace talweg {

/// The loss's Hessian by some of the solver's slopes, with the intercept always at its best, and
/// scaled to about a unit diagonal. A stored one has exactly that.
class SlopeHessian {
 public:
  virtual ~SlopeHessian() = default;

  Index size() const { return std::ssize(terms); }
  virtual Vector times(const Vector& vector) = 0;
  /// Null if the matrix is not stored.
  virtual const double* column(Index) const { return nullptr; }
  /// Overwrites `right` with the x that solves (H + diag(shift)) x = right in the `active` rows and
  /// columns. Returns the condition, or nothing if that matrix is not positive definite.
  virtual std::optional<double> solve(std::span<const Index> active, const Vector& shift,
                                      Vector& right) = 0;

  /// The solver's coefficients, in this matrix's terms and scales.
  Vector position(const ExtendedVector& coefficients) const {
    Vector scaled(size());
    for (Index k = 0; k < size(); ++k) scaled[k] = coefficients[terms[k]].hi * norms[k];
    return scaled;
  }

  /// Likewise the gradient by them, once the intercept is at its best.
  Vector slope(const ExtendedVector& gradient) const {
    Vector scaled(size());
    for (Index k = 0; k < size(); ++k)
      scaled[k] = (gradient[terms[k]] - gradient[0] * means[k]).hi / norms[k];
    return scaled;
  }

  /// Gives a step of the slopes the intercept's that goes with it. Returns twice what the intercept
  /// would gain alone.
  double complete_step(const ExtendedVector& gradient, ExtendedVector& change) const {
    if (!(intercept_curvature > 0)) return 0;
    const double alone = -gradient[0].hi / intercept_curvature;
    change[0] = to_extended(alone);
    for (Index k = 0; k < size(); ++k) change[0] -= change[terms[k]] * means[k];
    return -gradient[0].hi * alone;
  }

  std::vector<Index> terms;
  Vector norms;  ///< What each slope was multiplied by.
  Vector means;  ///< How far the intercept falls as each slope rises.
  /// Even a solve is made of passes over the rows, so a model is worth solving only roughly.
  bool iterative = false;
  double intercept_curvature = 0;  ///< Zero if there is no intercept.

 protected:
  /// Calls `factorise` unless the system is the same as the last.
  template <class Factorise>
  const Factor* factor_for(std::span<const Index> active, const Vector& shift,
                           Factorise factorise) {
    if (shift != last_shift_ || !std::ranges::equal(active, last_active_)) {
      last_factor_.reset();
      last_factor_ = factorise();
      last_active_.assign(active.begin(), active.end());
      last_shift_ = shift;
    }
    return last_factor_.get();
  }

 private:
  std::vector<Index> last_active_;
  Vector last_shift_;
  std::unique_ptr<Factor> last_factor_;
};

/// From the Gram matrix of the whole basis.
std::unique_ptr<SlopeHessian> stored_hessian(const Objective& objective, Vector gram);

/// For a few terms, from a pass that makes only those. The iterate is zero in all others.
std::unique_ptr<SlopeHessian> partial_hessian(const Objective& objective, const Iterate& iterate,
                                              std::vector<Index> terms, Arithmetic arithmetic);

/// Each product is a pass over the rows. It solves through the rows' products with each other,
/// which suits many more terms than rows, or for sparse rows, by conjugate gradients.
std::unique_ptr<SlopeHessian> implicit_hessian(const Objective& objective, const Iterate& iterate);

}  // namespace talweg
