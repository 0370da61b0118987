#include "core/compare/raw_checks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/compare/exact_rows.hpp"
#include "core/objective/stable_basis.hpp"
#include "core/solve/directions/dense_factor.hpp"
#include "talweg/backend/accelerator.hpp"

namespace talweg {
namespace {

constexpr Index kSteps = 8;
constexpr Index kMaxFactoredTerms = 500;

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
  results.float32_gram = results.gram;
  results.refactored = to_extended(definite_gram());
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
                     {},
                     refactored(backend),
                     rows->evaluate({basis_, to_extended(probe_), {}}, {}).gradient};
  const auto in_range = [](double norm) { return norm == 0 || (norm > 1e-8 && norm < 1e12); };
  if (basis_.linear() && std::ranges::all_of(norms_, in_range)) {
    results.float32_gram = to_extended(
        rows->evaluate({basis_, {}, {}}, {SecondOrder::gram, Arithmetic::float32}).gram);
  }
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

std::vector<double> RawChecks::definite_gram() const {
  const Index size = std::min(size_, kMaxFactoredTerms);
  std::vector<double> gram(size * size);
  for (Index k = 0; k < size * size; ++k) {
    const Index i = k % size;
    const Index j = k / size;
    const double correlation = moments_(i, j).hi / norms_[i] / norms_[j];
    gram[k] = i == j ? 1 : std::isfinite(correlation) ? correlation / 2 : 0;
  }
  return gram;
}

ExtendedVector RawChecks::refactored(Backend& backend) const {
  const Index size = std::min(size_, kMaxFactoredTerms);
  std::optional<std::vector<double>> factor = definite_gram();
  if (Accelerator* card = backend.accelerator()) {
    factor = card->cholesky(*factor, size);
  } else if (!cholesky(*factor, size, problem_.threads())) {
    factor->clear();
  }
  if (!factor) return {};
  factor->resize(size * size, NAN);
  const ExtendedVector columns = to_extended(*factor);
  ExtendedVector product(size * size);
  for (Index k = 0; k < size * size; ++k)
    product[k] =
        dot(&columns[k % size * size], &columns[k / size * size], std::min(k % size, k / size) + 1);
  return product;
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
  const double target = norms_[size_] + offset_size(problem_) * basis_.target_scale *
                                            std::sqrt(problem_.total_weight);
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
  if (!a.float32_gram.empty() && !b.float32_gram.empty()) {
    // Both backends carry float32 sums over to float64 within some thousands of rows.
    const double rows = std::min(static_cast<double>(problem_.used_rows), 8192.0);
    checks.push_back(
        {"float32 Gram matrix",
         greatest_difference(a.float32_gram, b.float32_gram,
                             [&](Index k) { return norms_[k / size_] * norms_[k % size_]; }),
         epsilon_of(Arithmetic::float32) *
             (16 + 4 * static_cast<double>(depth) + 4 * std::sqrt(rows)),
         fmt::format("float32 rounding over {} rows", rows)});
  }
  if (!a.refactored.empty() && !b.refactored.empty()) {
    checks.push_back({"Cholesky factor",
                      greatest_difference(a.refactored, b.refactored, [](Index) { return 1.0; }),
                      kEpsilon * (16 + 4 * std::sqrt(static_cast<double>(size_))),
                      fmt::format("float64 rounding over {} terms", size_)});
  }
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
