#include "core/objective/problem.hpp"

#include <fmt/format.h>

#include "core/base/threads.hpp"
#include "core/formula/recoding.hpp"
#include "core/objective/limits.hpp"
#include "core/objective/stacking.hpp"
#include "talweg/backend/host_maths.hpp"

namespace talweg {

Problem::Problem(const Design& fitted, const FitOptions& chosen, Dataset& dataset,
                 const Census& census)
    : design(fitted),
      options(chosen),
      data(dataset),
      family(family_of(chosen.loss)),
      loss(loss_of(fitted, chosen)),
      penalty(penalty_for(fitted, chosen)),
      rows(census.rows),
      used_rows(census.used_rows),
      total_weight(census.total_weight()),
      min_weight(std::min(census.min_weight, 1.0)),
      observations(talweg::observations(fitted, census)) {
  if (multinomial()) penalty = stacked(std::move(penalty), design);
  if (used_rows == 0) throw InputError("every row has weight zero");
  if (!(total_weight >= 1e-100 && total_weight <= 1e100)) {
    throw InputError(
        fmt::format("the weights add up to {:.3g}; scale them to a sum between 1e-100 and 1e100",
                    census.weight.hi));
  }
}

bool Problem::can_separate() const { return family.may_lack_optimum() && penalty.spares_any(); }

bool Problem::zero_is_feasible() const {
  return !penalty.bounded() || (!bounds_intercept() && std::ranges::max(penalty.lower) <= 0 &&
                                std::ranges::min(penalty.upper) >= 0);
}

int Problem::threads() const { return thread_count(options.threads); }

bool Problem::skips_gram() const {
  const MatrixView& columns = design.rows.columns;
  if (design.absorbed_terms > 0) return true;
  if (!columns.sparse() || sufficient != nullptr) return false;
  if (multinomial() || family.has_corner || bounds_intercept())
    return false;  // Each has its own way.
  if (penalty.active()) return size() > 1000;
  // Only a Gram matrix gives every term a standard error, or a row its leverage.
  if (wants_inference() && options.errors == Errors::hc3) return false;
  return size() > (wants_inference() && columns.compressed() ? 5000 : kMaxRecodedTerms);
}

double Problem::rounding_share(double offset) const {
  // Any of the terms may be in a dependence, each with a few roundings behind it. That allowance is
  // generous, so it is never let grow beyond a thousandth, unless a few roundings alone do.
  constexpr double kMaxAllowance = 1e-3;
  const bool single = design.input_precision == Precision::float32 ||
                      design.rows.columns.precision == Precision::float32;
  const double epsilon = epsilon_of(single ? Arithmetic::float32 : Arithmetic::float64);
  const double generous = 16 * std::sqrt(static_cast<double>(size())) * epsilon * offset;
  const double few = std::max(4 * epsilon, 16 * kEpsilon) * offset;
  return std::min(generous, std::max(kMaxAllowance, few));
}

Sums Problem::evaluate(const Point& point, Curvature curvature) const {
  if (sufficient == nullptr) return data.evaluate(point, curvature);
  Sums sums = squared_loss_at(*sufficient, point.coefficients);
  if (curvature.order == SecondOrder::gram) sums.gram = sufficient->gram;
  return sums;
}

Sums squared_loss_at(const Sums& at_zero, std::span<const DoubleDouble> coefficients) {
  const Index size = std::ssize(coefficients);
  std::vector<double> gradient = to_double(at_zero.gradient);
  for (Index j = 0; j < size; ++j) {
    if (coefficients[j].hi != 0)
      add_scaled(gradient.data(), coefficients[j].hi, &at_zero.gram[j * size], size);
  }
  Sums sums{at_zero.totals, to_extended(gradient)};
  for (Index j = 0; j < size; ++j)
    sums.totals.loss += coefficients[j].hi * (at_zero.gradient[j].hi + gradient[j]) / 2;
  return sums;
}

}  // namespace talweg
