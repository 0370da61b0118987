#pragma once

#include "cpu/kernels/sparse.hpp"
#include "cpu/machine.hpp"

namespace talweg::cpu {

/// As RowPasses and the extended passes, for sparse rows.
class SparsePasses {
 public:
  SparsePasses(const Machine& machine, const RowSource& source, LossFunction loss)
      : machine_(machine), source_(source), families_(families_of(source)), loss_(loss) {}

  RowTotals gradient(const double* weights, double* gradient, double* residuals) const;
  /// It is always in float64, which costs no more.
  Sums with_gram(const double* weights, Precision) const;
  TermMoments term_moments() const;
  Audit extended_audit(const DoubleDouble* weights, double* residuals) const;
  std::vector<DoubleDouble> extended_gram() const;

 private:
  template <class Number>
  SparseSpace<Number> add_up(const Number* weights, SecondOrder second, double* residuals) const;

  Machine machine_;
  RowSource source_;
  std::vector<Family> families_;
  LossFunction loss_;
};

}  // namespace talweg::cpu
