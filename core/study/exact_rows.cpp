#include "core/study/exact_rows.hpp"

#include <algorithm>

namespace talweg {

void for_each_exact_block(const Problem& problem, const Basis& basis,
                          const std::function<void(WideMatrix&)>& visit) {
  constexpr Index kBlockRows = 512;
  const RowBlock& rows = problem.rows();
  const Index size = basis.size();
  const auto mapped = [](double value, double shift, double scale) {
    return two_sum(value * scale, -shift * scale);
  };
  WideMatrix block(0, 0);
  for (Index first = 0; first < rows.columns.rows; first += kBlockRows) {
    const RowBlock part = rows.slice(first, std::min(kBlockRows, rows.columns.rows - first));
    const Index count = part.columns.rows;
    if (block.rows() != count) block = WideMatrix(count, size + 1);
    WideVector roots(count, widen(1.0));
    for (Index i = 0; i < std::ssize(part.weights); ++i)
      roots[i] = square_root(widen(part.weights[i]));
    const auto fill = [&](Index j, const DoubleDouble* factors, auto value) {
      const bool ones = factors == roots.data() && part.weights.empty();
      for (Index i = 0; i < count; ++i)
        block(i, j) = ones ? value(i) : roots[i].hi == 0 ? DoubleDouble{} : factors[i] * value(i);
    };
    for (Index j = 0; j < size; ++j) {
      const Term& term = basis.terms[j];
      fill(j, term.parent == kNone ? roots.data() : block.column(term.parent), [&](Index i) {
        return term.column == kNone ? widen(1.0)
                                    : mapped(part.columns(i, term.column), term.shift, term.scale);
      });
    }
    fill(size, roots.data(), [&](Index i) {
      return mapped(part.target[i], basis.target_shift, basis.target_scale) -
             widen(part.offsets.empty() ? 0 : part.offsets[i] * basis.target_scale);
    });
    visit(block);
    if (!problem.proceed(0)) throw Interruption();
  }
}

WideMatrix exact_moments(const Problem& problem, const Basis& basis) {
  const Index size = basis.size() + 1;
  WideMatrix moments(size, size);
  for_each_exact_block(problem, basis, [&](const WideMatrix& block) {
#pragma omp parallel for schedule(dynamic) num_threads(problem.host().threads()) if (size > 12)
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
