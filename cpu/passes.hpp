#pragma once

#include <memory>

#include "cpu/kernels/tile.hpp"
#include "cpu/machine.hpp"
#include "talweg/backend/host.hpp"

namespace talweg::cpu {

/// The passes over one block of rows, dense or sparse. `residuals` may be null.
class Passes {
 public:
  virtual ~Passes() = default;

  /// Overwrites `gradient`.
  virtual RowTotals gradient(const double* weights, double* gradient, double* residuals) = 0;
  virtual Sums with_gram(const double* weights, Precision precision) = 0;
  virtual TermMoments term_moments() = 0;
  /// For squared loss.
  virtual Audit extended_audit(const DoubleDouble* weights, double* residuals) = 0;
  virtual std::vector<DoubleDouble> extended_gram() = 0;
};

/// Borrows the rows and the basis.
std::unique_ptr<Passes> passes_over(const Machine& machine, const RowBlock& rows,
                                    const Basis& basis, LossFunction loss = {});

}  // namespace talweg::cpu
