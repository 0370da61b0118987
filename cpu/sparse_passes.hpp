#pragma once

#include <optional>

#include "cpu/kernels/sparse.hpp"
#include "cpu/machine.hpp"
#include "cpu/passes.hpp"

namespace talweg::cpu {

class SparsePasses final : public Passes {
 public:
  SparsePasses(const Machine& machine, RowSource source, LossFunction loss);

  RowTotals gradient(const double* coefficients, double* gradient, double* margins) override;
  /// It is always in float64, which costs no more.
  Sums with_gram(const double* coefficients, Precision precision, double* margins) override;
  Sums with_moments(const double* coefficients, double* margins) override;
  Sums extended_gradient(const DoubleDouble* coefficients, double* margins) override;
  Sums extended_curvature(SecondOrder order) override;

 private:
  template <class Number>
  SparseSpace<Number> add_up(const Number* coefficients, SecondOrder second, double* margins) const;

  Machine machine_;
  RowSource source_;
  /// The kernels take compressed rows as they are stored, and the scales are applied outside.
  bool unscaled_;
  std::vector<TermGroup> groups_;
  std::optional<CompressedTerms> compressed_;
  LossFunction loss_;
};

}  // namespace talweg::cpu
