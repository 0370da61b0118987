#pragma once

#include "cpu/instruction_set.hpp"
#include "cpu/kernels/extended.hpp"
#include "cpu/kernels/families.hpp"
#include "talweg/backend/host.hpp"

namespace talweg::cpu {

/// What a pass adds up besides the gradient.
enum class SecondOrder {
  none,
  moments,  ///< Σ w ℓ″ φ for each term, and then Σ w ℓ″ φ².
  gram,     ///< Each pair of terms goes to either triangle.
};

/// One thread's scratch space, and its sums since they were last taken.
template <class Number>
struct SparseSpace {
  static constexpr Index kRows = 4 * kTileUnit;

  RowTotals totals;
  std::vector<Number> gradient;
  std::vector<Number> second;
  /// For each family, and each row of a tile.
  Buffer<std::int32_t> terms;
  Buffer<Number> values;
};

/// As SweepKernels::sweep. Only squared loss has double-double arithmetic.
template <class Number>
struct SparsePass {
  const RowSource& source;
  std::span<const Family> families;
  LossFunction loss;
  const Number* weights;
  SecondOrder second;
  double* residuals;
  const ExtendedKernels& extended;
};

struct SparseKernels {
  void (*sweep)(const SparsePass<double>& pass, Index begin, Index end, SparseSpace<double>& space);
  void (*extended_sweep)(const SparsePass<DoubleDouble>& pass, Index begin, Index end,
                         SparseSpace<DoubleDouble>& space);
};

const SparseKernels& sparse_kernels(InstructionSet set);

}  // namespace talweg::cpu
