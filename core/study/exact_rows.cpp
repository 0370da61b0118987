#include "core/study/exact_rows.hpp"

#include <algorithm>

namespace talweg {

void for_each_exact_block(const Problem& problem, const Basis& basis,
                          const std::function<void(const WideMatrix&)>& visit) {
  constexpr Index kBlockRows = 512;
  const RowBlock& rows = problem.rows();
  const Index size = basis.size();
  const auto mapped = [](double value, double shift, double scale) {
    return two_sum(value * scale, -shift * scale);
  };
  for (Index first = 0; first < rows.columns.rows; first += kBlockRows) {
    WideMatrix block(std::min(kBlockRows, rows.columns.rows - first), size + 1);
    for (Index i = 0; i < block.rows(); ++i) {
      const Index row = first + i;
      const DoubleDouble root = square_root(widen(rows.weights.empty() ? 1 : rows.weights[row]));
      if (root.hi == 0) continue;
      for (Index j = 0; j < size; ++j) {
        const Term& term = basis.terms[j];
        block(i, j) = term.parent == kNone ? root : block(i, term.parent);
        if (term.column == kNone) continue;
        block(i, j) = block(i, j) * mapped(rows.columns(row, term.column), term.shift, term.scale);
      }
      const double offset = rows.offsets.empty() ? 0 : rows.offsets[row] * basis.target_scale;
      block(i, size) =
          root * (mapped(rows.target[row], basis.target_shift, basis.target_scale) - widen(offset));
    }
    visit(block);
    if (!problem.proceed(0)) throw Interruption();
  }
}

WideMatrix exact_moments(const Problem& problem, const Basis& basis) {
  const Index size = basis.size() + 1;
  WideMatrix moments(size, size);
  for_each_exact_block(problem, basis, [&](const WideMatrix& block) {
#pragma omp parallel for schedule(dynamic) num_threads(problem.host().threads()) if (size > 32)
    for (Index j = 0; j < size; ++j) {
      for (Index i = 0; i <= j; ++i) {
        moments(i, j) += problem.host().dot(block.column(i), block.column(j), block.rows());
        moments(j, i) = moments(i, j);
      }
    }
  });
  return moments;
}

}  // namespace talweg
