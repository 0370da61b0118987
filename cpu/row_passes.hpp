#pragma once

#include <vector>

#include "cpu/kernels/narrow.hpp"
#include "cpu/machine.hpp"
#include "cpu/passes.hpp"

namespace talweg::cpu {

/// Spreads float64 passes over threads. The rows are cut into chunks by their shape alone, and the
/// chunks' sums are added in order.
class RowPasses final : public Passes {
 public:
  RowPasses(const Machine& machine, RowSource source, LossFunction loss);

  RowTotals gradient(const double* coefficients, double* gradient, double* margins) override;
  Sums with_gram(const double* coefficients, Precision precision, double* margins) override;
  Sums with_moments(const double* coefficients, double* margins) override;
  Sums extended_gradient(const DoubleDouble* coefficients, double* margins) override;
  Sums extended_curvature(SecondOrder order) override;

 private:
  struct GramTotals;

  /// Null tells the kernels that the margins need not be worked out.
  const double* unless_zero(const double* coefficients) const;
  void prepare(int slots);
  /// A panel needs three times the sums that a gradient does.
  void make_room_for_moments();
  /// Calls sweep(begin, end, slot) for each chunk of rows, and merge(slot) in order.
  template <class Sweep, class Merge>
  void in_chunks(double operations_per_row, Sweep sweep, Merge merge);
  void take_sums(int slot, GramTotals& totals);
  /// Of a narrow source. The other entries are left at zero.
  Sums with_diagonals(const double* coefficients, Index diagonals, double* margins);
  void gram_by_rows(const double* coefficients, Precision precision, double* margins,
                    GramTotals& totals);
  void gram_by_columns(const double* coefficients, Precision precision, double* margins,
                       GramTotals& totals);

  Machine machine_;
  const SweepKernels& kernels_;
  NarrowKernel narrow_;
  RowSource source_;
  LossFunction loss_;
  Index rows_;
  Index size_;
  bool has_room_for_moments_ = false;
  std::vector<SweepSpace> spaces_;
};

/// Rows in each of the chunks that threads take, given the work in one row.
Index chunk_rows(Index rows, Index operations_per_row, Index unit);

}  // namespace talweg::cpu
