#pragma once

#include "cpu/instruction_set.hpp"
#include "cpu/kernels/compressed_terms.hpp"
#include "cpu/kernels/extended.hpp"
#include "cpu/kernels/term_groups.hpp"
#include "talweg/backend/sums.hpp"

namespace talweg::cpu {

/// One thread's scratch space, and its sums since they were last taken.
template <class Number>
struct SparseSpace {
  static constexpr Index kRows = 4 * kTileUnit;

  RowTotals totals;
  std::vector<Number> gradient;
  /// Σ w ℓ″ φ and then Σ w ℓ″ φ², or the Gram matrix with each pair of terms in either triangle.
  std::vector<Number> second;
  /// For each group, and each row of a tile.
  Buffer<std::int32_t> terms;
  Buffer<Number> values;
  TermLists<Number> lists;  ///< In their place, for compressed rows.
};

/// As SweepKernels::sweep. Only squared loss has double-double arithmetic.
template <class Number>
struct SparsePass {
  const RowSource& source;
  std::span<const TermGroup> groups;
  LossFunction loss;
  const Number* coefficients;
  SecondOrder second;
  double* residuals;
  const ExtendedKernels& extended;
  /// In place of the groups, for compressed rows. Without it, they are taken as they are stored:
  /// the terms are the columns, with no shift or scale.
  const CompressedTerms* compressed = nullptr;
};

struct SparseKernels {
  void (*sweep)(const SparsePass<double>& pass, Index begin, Index end, SparseSpace<double>& space);
  void (*extended_sweep)(const SparsePass<DoubleDouble>& pass, Index begin, Index end,
                         SparseSpace<DoubleDouble>& space);
  /// Only leaves one tile's terms in the space.
  void (*make_terms)(const SparsePass<double>& pass, Index first, Index count,
                     SparseSpace<double>& space);
};

const SparseKernels& sparse_kernels(InstructionSet set);

}  // namespace talweg::cpu
