#pragma once

#include <vector>

#include "cpu/kernels/sweep.hpp"
#include "cpu/machine.hpp"

namespace talweg::cpu {

/// Spreads float64 passes over threads. The rows are cut into chunks by their shape alone, and the
/// chunks' sums are added in order.
class RowPasses {
 public:
  RowPasses(const Machine& machine, const RowSource& source, LossFunction loss);

  /// Overwrites `gradient`. `residuals` may be null.
  RowTotals gradient(const double* weights, double* gradient, double* residuals);

  Sums with_gram(const double* weights, Precision precision);
  TermMoments term_moments();

 private:
  struct GramTotals;

  /// Null tells the kernels that the margins need not be worked out.
  const double* unless_zero(const double* weights) const;
  void prepare(int slots);
  void take_sums(int slot, GramTotals& totals);
  void gram_by_rows(const double* weights, Precision precision, GramTotals& totals);
  void gram_by_columns(const double* weights, Precision precision, GramTotals& totals);

  Machine machine_;
  const SweepKernels& kernels_;
  RowSource source_;
  LossFunction loss_;
  Index rows_;
  Index size_;
  std::vector<SweepSpace> spaces_;
};

/// Rows in each of the chunks that threads take, given the work in one row.
Index chunk_rows(Index rows, Index operations_per_row, Index unit);

}  // namespace talweg::cpu
