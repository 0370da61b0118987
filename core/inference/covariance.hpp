#pragma once

#include <Eigen/Core>

#include "core/objective/coordinates.hpp"
#include "talweg/backend/uncertainty.hpp"
#include "talweg/model.hpp"

namespace talweg {

/// Of the coefficients in the stable basis, in the units of its target: Rᵀ S R, where RᵀR is the
/// inverse Hessian. Kept in factors, it loses half as many digits as it would multiplied out.
struct Covariance {
  Eigen::MatrixXd root;    ///< R, with a column for each term.
  Eigen::MatrixXd middle;  ///< S. If it is empty, S is the dispersion times the identity.
  double dispersion = 1;   ///< For squared loss, the variance of a row of weight 1.
  std::optional<double> degrees_of_freedom;

  /// S Z
  Eigen::MatrixXd middle_times(const Eigen::MatrixXd& whitened, int threads) const;
  /// How many standard errors an interval reaches to each side.
  double critical_value(double level) const;
  /// Two-sided, of a t or z statistic.
  double p_value(double statistic) const;
};

/// A model file keeps the covariance of at most this many terms, since it grows as their square.
inline constexpr Index kMaxSavedCovarianceTerms = 1000;

/// Throws InputError, saying why, if the model has none.
const Covariance& covariance_of(const Model& model);

/// A combination of the basis's coefficients.
using Functional = std::vector<SparseColumns::Entry>;

/// For each monomial's coefficient, the combination that gives it.
std::vector<Functional> coefficient_functionals(const SparseColumns& expansions);

/// A coefficient is the functional's value times two to the exponent.
struct WrittenFunctional {
  Functional functional;
  int exponent = 0;
};

/// For each term as written, in the data's units. They are normalised.
std::vector<WrittenFunctional> written_functionals(const Basis& basis,
                                                   const Coordinates& coordinates,
                                                   const Recipe* recipe);

/// R a
Eigen::VectorXd whitened(const Eigen::MatrixXd& root, const Functional& functional);

inline InverseRoot as_inverse_root(const Eigen::MatrixXd& root) {
  return {{root.data(), static_cast<std::size_t>(root.size())}, root.rows()};
}

/// Eigen's own product has only the baseline instructions.
Eigen::MatrixXd product(const Eigen::MatrixXd& left, const Eigen::MatrixXd& right, int threads);

}  // namespace talweg
