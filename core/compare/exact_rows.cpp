#include "core/compare/exact_rows.hpp"

#include <atomic>

#include "core/base/moments.hpp"
#include "core/base/threads.hpp"

#include <algorithm>

namespace talweg {

namespace {

constexpr Index kBlockRows = 256;

void fill_block(const RowBlock& part, const Basis& basis, ExtendedMatrix& block) {
  const Index size = basis.size();
  const Index count = part.columns.rows;
  const auto mapped = [](double value, double shift, double scale) {
    return two_sum(value * scale, -shift * scale);
  };
  if (block.rows() != count) block = ExtendedMatrix(count, size + 1);
  ExtendedVector roots(count, to_extended(1.0));
  for (Index i = 0; i < std::ssize(part.weights); ++i)
    roots[i] = square_root(to_extended(part.weights[i]));
  const auto fill = [&](Index j, const DoubleDouble* factors, auto value) {
    DoubleDouble* to = block.column(j);
    if (factors == roots.data() && part.weights.empty()) {
      for (Index i = 0; i < count; ++i) to[i] = value(i);
      return;
    }
    for (Index i = 0; i < count; ++i)
      to[i] = roots[i].hi == 0 ? DoubleDouble{} : factors[i] * value(i);
  };
  if (basis.intercept()) std::ranges::copy(roots, block.column(0));
  for (Index j = basis.first_slope(); j < size; ++j) {
    const Term term = basis.terms[j];
    part.columns.visit_column(term.column, [&](auto value) {
      fill(j, term.parent == kNone ? roots.data() : block.column(term.parent),
           [=](Index i) { return mapped(value(i), term.shift, term.scale); });
    });
  }
  fill(size, roots.data(), [&](Index i) { return exact_target(part, basis, i); });
}

}  // namespace

double offset_size(const Problem& problem) {
  const RowBlock& rows = problem.design.rows;
  if (rows.offsets.empty()) return 0;
  const Moments offsets = Moments::of(rows.offsets, rows.weights);
  return std::hypot(offsets.average(), offsets.deviation());
}

DoubleDouble exact_target(const RowBlock& rows, const Basis& basis, Index row) {
  const double scale = basis.target_scale;
  return two_sum(rows.target[row] * scale, -basis.target_shift * scale) -
         to_extended(rows.offsets.empty() ? 0 : rows.offsets[row] * scale);
}

Index exact_parts(const Problem& problem) {
  // With many terms, threads share each block's columns, and one matrix of sums is enough.
  const Index blocks = problem.design.row_count() / kBlockRows;
  return problem.size() > 200 || blocks < 64 ? 1 : 16;
}

void in_exact_parts(const Problem& problem, const Basis& basis, Index parts,
                    const std::function<void(ExactBlock&)>& visit) {
  const RowBlock& rows = problem.design.rows;

  const CallingThread caller;
  std::atomic<bool> stopped = false;
  const auto visit_part = [&](Index part) {
    ExactBlock block{part, rows.columns.rows * part / parts, {0, 0}};
    const Index end = rows.columns.rows * (part + 1) / parts;
    for (; block.first_row < end && !stopped; block.first_row += kBlockRows) {
      fill_block(rows.slice(block.first_row, std::min(kBlockRows, end - block.first_row)), basis,
                 block.rows);
      visit(block);
      if (caller.here() && !problem.proceed(0)) stopped = true;
    }
  };
  parts == 1 ? visit_part(0) : for_each_index(parts, problem.threads(), visit_part);
  if (stopped) throw Interruption();
}

ExtendedMatrix exact_moments(const Problem& problem, const Basis& basis) {
  const Index size = basis.size() + 1;
  std::vector<ExtendedMatrix> parts(exact_parts(problem), ExtendedMatrix(size, size));
  in_exact_parts(problem, basis, std::ssize(parts), [&](const ExactBlock& block) {
    const ExtendedMatrix& rows = block.rows;
#pragma omp parallel for schedule(dynamic) \
    num_threads(problem.threads()) if (size > 12 && parts.size() == 1)
    for (Index j = 0; j < size; ++j) {
      for (Index i = 0; i <= j; ++i)
        parts[block.part](i, j) += dot(rows.column(i), rows.column(j), rows.rows());
    }
  });
  ExtendedMatrix moments = std::move(parts.front());
  for (Index j = 0; j < size; ++j) {
    for (Index i = 0; i <= j; ++i) {
      for (const ExtendedMatrix& part : std::span(parts).subspan(1)) moments(i, j) += part(i, j);
      moments(j, i) = moments(i, j);
    }
  }
  return moments;
}

}  // namespace talweg
