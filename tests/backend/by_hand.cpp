#include "tests/backend/by_hand.hpp"

#include <cmath>

namespace talweg::test {

namespace {

using Long = long double;

std::array<Long, 3> loss_by_hand(LossFunction loss, Long margin, Long target) {
  const Long size = std::abs(margin - target);
  if (loss.kind == Loss::poisson)
    return {std::exp(margin) - target * margin, std::exp(margin) - target, std::exp(margin)};
  if (loss.kind == Loss::logistic) {
    const Long mean = 1 / (1 + std::exp(-margin));
    return {std::log1p(std::exp(margin)) - target * margin, mean - target, mean * (1 - mean)};
  }
  if (loss.kind == Loss::squared || size <= loss.delta)
    return {size * size / 2, margin - target, 1};
  return {loss.delta * (size - loss.delta / 2), margin > target ? loss.delta : -loss.delta,
          1e-4 * loss.delta / size};
}

}  // namespace

RoundedSums sums_by_hand(const RowBlock& rows, const Basis& basis, LossFunction loss,
                         std::span<const double> weights, bool gram) {
  const Index size = basis.size();
  Long total = 0;
  std::vector<Long> gradient(size);
  std::vector<Long> products(gram ? size * size : 0);
  std::vector<Long> terms(size);
  for (Index row = 0; row < rows.columns.rows; ++row) {
    const Long weight = rows.weights.empty() ? 1 : rows.weights[row];
    if (weight == 0) continue;
    Long margin = 0;
    for (Index j = 0; j < size; ++j) {
      const Term& term = basis.terms[j];
      terms[j] = term.parent == kNone ? 1 : terms[term.parent];
      if (term.column != kNone)
        terms[j] *= (Long{rows.columns(row, term.column)} - term.shift) * term.scale;
      margin += terms[j] * weights[j];
    }
    const Long target = (Long{rows.target.empty() ? 0 : rows.target[row]} - basis.target_shift) *
                        basis.target_scale;
    if (!rows.offsets.empty()) margin += rows.offsets[row] * basis.target_scale;
    const auto [value, slope, curvature] = loss_by_hand(loss, margin, target);
    total += weight * value;
    for (Index j = 0; j < size; ++j) {
      gradient[j] += weight * slope * terms[j];
      const Long weighted = weight * curvature * terms[j];
      for (Index k = 0; gram && k < size; ++k) products[j * size + k] += weighted * terms[k];
    }
  }
  return {static_cast<double>(total),
          {gradient.begin(), gradient.end()},
          {products.begin(), products.end()}};
}

double proximal_by_hand(double value, double l1, double lp, double p) {
  double low = 0;
  double high = std::abs(value);
  for (int halving = 0; halving < 80; ++halving) {
    const double middle = (low + high) / 2;
    (middle + l1 + lp * std::pow(middle, p - 1) > std::abs(value) ? high : low) = middle;
  }
  return std::copysign(low, value);
}

void advance_by_hand(const RowBlock& rows, const Basis& basis, LossFunction loss, Run& run,
                     Index steps) {
  const StepRule& rule = run.rule;
  for (Index count = 0; count < steps && run.progress.state == RunState::running; ++count) {
    const RoundedSums sums = sums_by_hand(rows, basis, loss, run.coefficients, false);
    Vector next = run.coefficients;
    double norm = 0;
    for (std::size_t j = 0; j < next.size(); ++j) {
      next[j] -= rule.step * (sums.gradient[j] + (rule.proximal ? 0 : run.lp[j] * next[j]));
      if (rule.proximal)
        next[j] = proximal_by_hand(next[j], rule.step * run.l1[j], rule.step * run.lp[j], rule.p);
      norm = std::hypot(norm, (next[j] - run.coefficients[j]) / rule.step);
    }
    double now = rule.watches_objective ? sums.loss : std::sqrt(sums.loss);
    for (std::size_t j = 0; j < next.size() && rule.watches_objective; ++j) {
      now += run.l1[j] * std::abs(run.coefficients[j]) +
             run.lp[j] * std::pow(std::abs(run.coefficients[j]), rule.p) / rule.p;
    }
    if (norm <= rule.stop_gradient) {
      run.progress.state = RunState::small_gradient;
    } else if (run.progress.steps > 0 && std::abs(now - run.progress.watched) <= rule.stop_change) {
      run.progress.state = RunState::small_change;
    } else {
      run.coefficients = next;
      run.progress.watched = now;
      ++run.progress.steps;
    }
  }
}

Quadratic quadratic_by_hand(const RowBlock& rows, const Basis& basis) {
  RoundedSums at_zero = sums_by_hand(rows, basis, {}, Vector(basis.size()), true);
  for (double& entry : at_zero.gradient) entry = -entry;
  const Vector anchor(basis.size(), 0.25);
  const RoundedSums at_anchor = sums_by_hand(rows, basis, {}, anchor, false);
  return {at_zero.gram, at_zero.gradient, anchor, at_anchor.gradient, at_anchor.loss};
}

}  // namespace talweg::test
