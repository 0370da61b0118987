#include "core/compare/raw_checks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/compare/exact_rows.hpp"
#include "core/objective/stable_basis.hpp"
#include "core/solve/directions/dense_factor.hpp"

namespace talweg {
namespace {

constexpr Index kSteps = 8;

/// The greatest difference, each over its own unit. NaN counts as infinite.
template <class Unit>
double greatest_difference(const ExtendedVector& a, const ExtendedVector& b, Unit unit) {
  double greatest = 0;
  for (Index k = 0; k < std::ssize(a); ++k) {
    const double difference = std::abs((a[k] - b[k]).hi);
    if (std::isnan(difference)) return HUGE_VAL;
    if (difference > 0) greatest = std::max(greatest, difference / unit(k));
  }
  return greatest;
}

}  // namespace

RawChecks::RawChecks(const Problem& problem)
    : problem_(problem),
      size_(problem.size()),
      basis_(problem.options.method == Method::plain ? problem.design.terms
                                                     : stable_basis(problem, Scan::all_rows)),
      moments_(exact_moments(problem, basis_)),
      norms_(size_ + 1),
      probe_(size_) {
  double trace = 0;
  for (Index j = 0; j <= size_; ++j) norms_[j] = std::sqrt(moments_(j, j).hi);
  if (norms_[size_] == 0) norms_[size_] = 1;
  for (Index j = 0; j < size_; ++j) {
    trace += moments_(j, j).hi;
    if (norms_[j] == 0) continue;
    probe_[j] =
        std::cos(static_cast<double>(j)) * norms_[size_] / norms_[j] / static_cast<double>(size_);
  }
  step_ = trace > 0 ? 1 / trace : 1;
}

RawResults RawChecks::exact() const {
  RawResults results;
  const ExtendedVector probe = to_extended(probe_);
  for (Index j = 0; j < size_; ++j) {
    results.gram.insert(results.gram.end(), moments_.column(j), moments_.column(j) + size_);
    results.gradient.push_back(dot(moments_.column(j), probe.data(), size_) - moments_(j, size_));
  }
  results.stepped = probe;
  for (Index count = 0; count < 2 * kSteps; ++count) {
    const ExtendedVector before = results.stepped;
    for (Index j = 0; j < size_; ++j) {
      results.stepped[j] -=
          (dot(moments_.column(j), before.data(), size_) - moments_(j, size_)) * step_;
    }
  }
  results.unrefined = unrefined_weights(results, nullptr);
  return results;
}

RawResults RawChecks::measure(Backend& backend) const {
  const std::unique_ptr<ResidentRows> rows = backend.load(problem_.design.rows);
  const std::vector<double> zeros(size_);
  Sums sums = rows->evaluate({basis_, {}, {}}, {SecondOrder::gram});
  RawResults results{to_extended(sums.gram),
                     rows->evaluate({basis_, to_extended(probe_), {}}, {}).gradient,
                     {},
                     {}};
  results.unrefined = unrefined_weights(results, nullptr);

  std::vector<double> moment = to_double(sums.gradient);
  for (double& entry : moment) entry = -entry;
  Run run{{.step = step_}, {}, probe_, zeros, zeros};
  backend.load(Quadratic{std::move(sums.gram), std::move(moment), zeros, zeros})
      ->advance({&run, 1}, kSteps);
  rows->advance(basis_, {}, {&run, 1}, kSteps);
  results.stepped = to_extended(run.coefficients);
  return results;
}

ExtendedVector RawChecks::unrefined_weights(const RawResults& results, double* condition) const {
  const auto factor = dense_factor(to_double(results.gram), size_, problem_.threads());
  if (!factor || factor->condition() > 1e10) return {};
  if (condition != nullptr) *condition = factor->condition();
  ExtendedVector weights = factor->solve(results.gradient);
  for (Index j = 0; j < size_; ++j) weights[j] = to_extended(probe_[j]) - weights[j];
  return weights;
}

std::vector<Check> RawChecks::compare(const RawResults& a, const RawResults& b) const {
  Index depth = 0;  // Each factor of a term rounds twice.
  for (Index j = size_ - 1, length = 0; j >= 0; --j, length = 0) {
    for (Index k = j; k != kNone; k = basis_.terms[k].parent) depth = std::max(depth, ++length);
  }
  const double rounding =
      kEpsilon * (16 + 4 * static_cast<double>(depth) +
                  4 * std::sqrt(static_cast<double>(problem_.used_rows + size_)));
  const std::string source = fmt::format("float64 rounding over {} rows", problem_.used_rows);
  const double target = norms_[size_];
  std::vector<Check> checks{
      {"Gram matrix",
       greatest_difference(a.gram, b.gram,
                           [&](Index k) { return norms_[k / size_] * norms_[k % size_]; }),
       rounding, source},
      {"gradient",
       greatest_difference(a.gradient, b.gradient, [&](Index j) { return 2 * norms_[j] * target; }),
       rounding, source},
      {fmt::format("weights after {} steps", 2 * kSteps),
       greatest_difference(a.stepped, b.stepped,
                           [&](Index j) { return 2 * kSteps * target / norms_[j]; }),
       rounding, source}};
  if (!a.unrefined.empty() && !b.unrefined.empty()) {
    double condition = 1;
    unrefined_weights(b, &condition);
    double size = target;
    for (Index j = 0; j < size_; ++j) size += norms_[j] * std::abs(b.unrefined[j].hi);
    checks.push_back(
        {"unrefined weights",
         greatest_difference(a.unrefined, b.unrefined, [&](Index j) { return size / norms_[j]; }),
         4 * rounding * condition,
         fmt::format("that rounding, times condition {:.2g}", condition)});
  }
  return checks;
}

}  // namespace talweg
