#pragma once

#include "cpu/kernels/sparse.hpp"
#include "cpu/machine.hpp"
#include "cpu/passes.hpp"

namespace talweg::cpu {

class SparsePasses final : public Passes {
 public:
  SparsePasses(const Machine& machine, RowSource source, LossFunction loss)
      : machine_(machine),
        source_(std::move(source)),
        families_(families_of(source_)),
        loss_(loss) {}

  RowTotals gradient(const double* weights, double* gradient, double* residuals) override;
  /// It is always in float64, which costs no more.
  Sums with_gram(const double* weights, Precision) override;
  TermMoments term_moments() override;
  Audit extended_audit(const DoubleDouble* weights, double* residuals) override;
  std::vector<DoubleDouble> extended_gram() override;

 private:
  template <class Number>
  SparseSpace<Number> add_up(const Number* weights, SecondOrder second, double* residuals) const;

  Machine machine_;
  RowSource source_;
  std::vector<Family> families_;
  LossFunction loss_;
};

}  // namespace talweg::cpu
