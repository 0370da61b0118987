#pragma once

#include "core/inference/covariance.hpp"
#include "core/solve/optimum.hpp"

namespace talweg {

/// Wald's tests that some coefficients are all zero. They are made in the stable basis, since the
/// covariance of a polynomial's own coefficients is singular in float64.
class WaldTests {
 public:
  WaldTests(const Optimum& optimum, const Covariance& covariance);

  /// Of the terms as written, in order. Where some are dependent, it tests those combinations that
  /// the data determine, and that moving along `spared` does not change.
  TermTest test(std::string name, std::vector<Index> terms,
                std::span<const double> spared = {}) const;

 private:
  std::vector<Functional> reduced(const std::vector<Index>& terms) const;
  std::optional<Eigen::MatrixXd> testable(const std::vector<Functional>& functionals,
                                          const std::vector<ExtendedVector>& directions) const;

  const Optimum& optimum_;
  const Covariance& covariance_;
  std::vector<Functional> functionals_;
};

}  // namespace talweg
