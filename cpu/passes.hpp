#pragma once

#include <memory>

#include "cpu/machine.hpp"
#include "talweg/backend/sums.hpp"

namespace talweg::cpu {

/// The passes over one block of rows, dense or sparse. Unless it is null, `margins` receives each
/// row's, as Row has it.
class Passes {
 public:
  virtual ~Passes() = default;

  /// Overwrites `gradient`.
  virtual RowTotals gradient(const double* coefficients, double* gradient, double* margins) = 0;
  virtual Sums with_gram(const double* coefficients, Precision precision, double* margins) = 0;
  virtual Sums with_moments(const double* coefficients, double* margins) = 0;

  /// For squared loss, in double-double.
  virtual Sums extended_gradient(const DoubleDouble* coefficients, double* margins) = 0;
  /// Only the Gram matrix, or only the moments.
  virtual Sums extended_curvature(SecondOrder order) = 0;
};

/// Borrows the rows and the basis.
std::unique_ptr<Passes> passes_over(const Machine& machine, const RowBlock& rows,
                                    const Basis& basis, LossFunction loss = {});

}  // namespace talweg::cpu
