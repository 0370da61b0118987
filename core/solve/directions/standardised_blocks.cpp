#include "core/solve/directions/standardised_blocks.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>

#include "talweg/backend/large_vector.hpp"

namespace talweg {
namespace {

/// Terms made together, so that a matrix stored by rows is read in whole cache lines.
constexpr Index kGroup = 16;

}  // namespace

void write_monomial(const Problem& problem, const Coordinates& coordinates, Index j, double* to) {
  const MatrixView& matrix = problem.rows().columns;
  const std::vector<Term>& terms = problem.design.terms.terms;
  for (Index k = j; k != kNone; k = terms[k].parent) {
    const Index parent = terms[k].parent;
    const double scale = std::ldexp(
        1.0, coordinates.exponent(k) - (parent == kNone ? 0 : coordinates.exponent(parent)));
    matrix.visit_column(terms[k].column, [=, rows = matrix.rows](auto value) {
      if (k == j) {
        for (Index i = 0; i < rows; ++i) to[i] = value(i) * scale;
      } else {
        for (Index i = 0; i < rows; ++i) to[i] *= value(i) * scale;
      }
    });
  }
}

void for_each_standardised_block(const Problem& problem, Frame& frame,
                                 const std::function<void(const RowBlock&)>& consume) {
  const Index rows = problem.rows().columns.rows;
  const Index size = problem.size();
  const bool intercept = frame.basis.intercept();
  const std::span<const double> given = problem.rows().weights;
  const Eigen::ArrayXd weights = given.empty() ? Eigen::ArrayXd::Ones(rows).eval()
                                               : Eigen::ArrayXd::Map(given.data(), rows).eval();
  const Eigen::ArrayXd roots = weights.sqrt();
  Index heaviest = 0;
  weights.maxCoeff(&heaviest);

  frame.statistics.terms.assign(size, {});
  const auto standardise = [&](Index j, Eigen::Ref<Eigen::ArrayXd> column) {
    if (problem.used_rows < rows) column = (weights > 0).select(column, 0);
    // Measured from one of its own values, a constant column is exactly zero.
    const double origin = intercept ? column[heaviest] : 0;
    const double offset =
        intercept ? ((column - origin) * weights).sum() / problem.total_weight : 0;
    column = (column - origin - offset) * roots;

    const double deviation = std::sqrt(column.square().sum() / problem.total_weight);
    const double magnitude = std::hypot(origin + offset, deviation);
    TermStatistics::Entry& entry = frame.statistics.terms[j];
    entry = describe_monomial(problem, frame.coordinates.exponent(j), deviation, magnitude);
    entry.mean = origin - frame.coordinates.constant_part(j) + offset;
    entry.noise = entry.constant ? 0 : magnitude / entry.scale;
    column *= entry.constant ? 0 : 1 / entry.scale;
  };

  const Index block_terms = std::min(size, std::max<Index>(4096, (Index{1} << 21) / rows));
  Eigen::MatrixXd block(rows, block_terms);
  prefer_huge_pages(block.data(), sizeof(double) * block.size());
  for (Index first = frame.basis.first_slope(); first < size; first += block_terms) {
    const Index count = std::min(block_terms, size - first);
#pragma omp parallel for schedule(dynamic, 4) \
    num_threads(problem.host().threads()) if (rows * count > 100'000)
    for (Index group = 0; group < count; group += kGroup) {
      const Index width = std::min(kGroup, count - group);
      for (Index k = group; k < group + width; ++k)
        write_monomial(problem, frame.coordinates, first + k, &block(0, k));
      for (Index k = group; k < group + width; ++k) standardise(first + k, block.col(k).array());
    }
    consume({MatrixView::by_rows(block.data(), count, rows), {}, {}});
  }
}

}  // namespace talweg
