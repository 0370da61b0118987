#include "core/compare/exact_steps.hpp"

#include "core/solve/directions/pivoted_factor.hpp"

namespace talweg {

ExtendedVector exact_steps(const ExtendedMatrix& moments, std::span<const double> ridge,
                           double step, std::span<const double> start, Index steps, int threads) {
  const Index size = std::ssize(start);
  // 2ᵏ steps are w ← power × w + offset. The powers are symmetric, so columns serve as rows.
  ExtendedMatrix power(size, size);
  ExtendedVector offset(size);
  for (Index j = 0; j < size; ++j) {
    for (Index i = 0; i < size; ++i) power(i, j) = moments(i, j) * -step;
    power(j, j) += to_extended(1.0) - two_product(step, ridge[j]);
    offset[j] = moments(j, size) * step;
  }
  const auto apply = [&](const ExtendedVector& weights) {
    ExtendedVector next = offset;
    for (Index j = 0; j < size; ++j) next[j] += dot(power.column(j), weights.data(), size);
    return next;
  };

  ExtendedVector weights = to_extended(start);
  for (; steps > 0; steps /= 2) {
    if (steps % 2 == 1) weights = apply(weights);
    offset = apply(offset);
    ExtendedMatrix squared(size, size);
#pragma omp parallel for schedule(dynamic) num_threads(threads) if (size > 64)
    for (Index j = 0; j < size; ++j) {
      for (Index i = 0; i <= j; ++i)
        squared(i, j) = squared(j, i) = dot(power.column(i), power.column(j), size);
    }
    power = std::move(squared);
  }
  return weights;
}

double least_curvature(const ExtendedMatrix& moments, std::span<const double> ridge, int threads) {
  const Index size = std::ssize(ridge);
  ExtendedVector hessian;
  std::vector<double> negligible;
  for (Index j = 0; j < size; ++j) {
    hessian.insert(hessian.end(), moments.column(j), moments.column(j) + size);
    hessian[j * size + j] += to_extended(ridge[j]);
    negligible.push_back(1e-14 * std::sqrt(hessian[j * size + j].hi));
  }
  const PivotedFactor factor(std::move(hessian), negligible, 0, threads);
  if (factor.rank() < size) return 0;
  double inverse_trace = 0;
  for (Index j = 0; j < size; ++j) {
    for (const double entry : factor.whiten({{{j, to_extended(1.0)}}}))
      inverse_trace += entry * entry;
  }
  return 1 / inverse_trace;
}

}  // namespace talweg
