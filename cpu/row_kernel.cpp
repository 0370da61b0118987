#include "cpu/row_kernel.hpp"

#include "cpu/buffer.hpp"
#include "cpu/parallel.hpp"
#include "cpu/passes.hpp"

namespace talweg::cpu {
namespace {

/// Writes term j's value in each row.
void write_term(const MatrixView& matrix, const Basis& basis, Index j, double* to) {
  const Term& term = basis.terms[j];
  if (term.column == kNone) return std::fill(to, to + matrix.rows, 1.0);
  if (term.parent != kNone) write_term(matrix, basis, term.parent, to);
  matrix.visit_column(term.column, [&, scale = term.scale, offset = -term.shift * term.scale,
                                    rows = matrix.rows](auto value) {
    if (term.parent == kNone) {
      for (Index i = 0; i < rows; ++i) to[i] = value(i) * scale + offset;
    } else {
      for (Index i = 0; i < rows; ++i) to[i] *= value(i) * scale + offset;
    }
  });
}

}  // namespace

// Z Zᵀ is the Gram matrix of Zᵀ, which is made a block of terms at a time.
Sums row_kernel(const Machine& machine, const RowBlock& rows, const Basis& basis,
                const TermScaling& scaling, Arithmetic arithmetic) {
  // Terms that one thread makes together, so that it reads whole cache lines of each row.
  constexpr Index kGroup = 64;
  const Index count = rows.columns.rows;
  const Index block_terms = std::min(basis.size(), std::max<Index>(4096, (Index{1} << 21) / count));
  const Buffer<double> block(count * block_terms);
  Basis by_row;
  for (Index i = 0; i < count; ++i) by_row.terms.push_back({kNone, i});
  const std::vector<double> zeros(count);

  Sums kernel;
  for (Index first = 0; first < basis.size(); first += block_terms) {
    const Index terms = std::min(block_terms, basis.size() - first);
    const Index groups = divide_up(terms, kGroup);
    const int threads =
        useful_threads(machine.threads, groups, 8 * static_cast<double>(count * terms));
    for_each_task(groups, threads, [&](Index group, int) {
      for (Index k = group * kGroup; k < std::min(terms, (group + 1) * kGroup); ++k) {
        double* z = &block[k * count];
        const double centre = scaling.centres[first + k];
        const double factor = scaling.factors[first + k];
        write_term(rows.columns, basis, first + k, z);
        for (Index i = 0; i < count; ++i) z[i] = (z[i] - centre) * factor;
        for (Index i = 0; i < std::ssize(rows.weights); ++i) z[i] = rows.weights[i] > 0 ? z[i] : 0;
      }
    });
    const std::unique_ptr<Passes> passes =
        passes_over(machine, {MatrixView::by_rows(block.data(), terms, count)}, by_row);
    kernel += arithmetic == Arithmetic::double_double
                  ? passes->extended_curvature(SecondOrder::gram)
                  : passes->with_gram(
                        zeros.data(),
                        arithmetic == Arithmetic::float32 ? Precision::float32 : Precision::float64,
                        nullptr);
  }
  return kernel;
}

}  // namespace talweg::cpu
