#pragma once

#include "core/base/vector.hpp"
#include "core/solve/directions/local_model.hpp"

namespace talweg {

/// The loss's Hessian by some slopes of the state, with the intercept always at its best, and
/// scaled to a unit diagonal.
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

  std::vector<Index> terms;
  Vector norms;                    ///< What each slope was multiplied by.
  Vector means;                    ///< How far the intercept falls as each slope rises.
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

/// The slopes that are not constant.
std::vector<Index> varying_terms(const Frame& frame);

/// From the Gram matrix of the whole basis, in float64 or double-double.
template <class Number>
std::unique_ptr<SlopeHessian> stored_hessian(const Problem& problem, const Frame& frame,
                                             std::vector<Number> gram);

/// For a few terms, from a pass that makes only those. The state is zero in all others.
std::unique_ptr<SlopeHessian> partial_hessian(const Problem& problem, const Frame& frame,
                                              LossFunction loss, const ExtendedVector& state,
                                              std::vector<Index> terms, Gram kind);

/// For many more terms than rows. It holds a weighted copy of the terms in place of their products.
std::unique_ptr<SlopeHessian> factored_hessian(const Problem& problem, const Frame& frame,
                                               LossFunction loss, const ExtendedVector& state);

}  // namespace talweg
