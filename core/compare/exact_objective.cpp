#include "core/compare/exact_objective.hpp"

#include "core/base/moments.hpp"
#include "core/base/option.hpp"
#include "core/compare/exact_rows.hpp"
#include "core/compare/exact_sums.hpp"
#include "core/compare/least_imbalance.hpp"
#include "core/objective/family.hpp"
#include "core/objective/stacking.hpp"
#include "core/solve/plain/plain.hpp"

namespace talweg {
namespace {

using Long = long double;

Long as_long(DoubleDouble value) { return Long{value.hi} + value.lo; }

struct Derivatives {
  Long value;
  Long slope;
  Long curvature;
};

/// (xᵏ − 1) / k, for the x with this logarithm.
Long box_cox(Long logarithm, Long k) { return k == 0 ? logarithm : std::expm1(k * logarithm) / k; }

/// Where the variance is the mean to this power.
Derivatives power_variance_at(Long margin, Long target, Long power) {
  if (target == 0) {  // Its mean may be too small even for a long double.
    const Long slope = std::exp((2 - power) * margin);
    return {slope / (2 - power), slope, slope * (2 - power)};
  }
  const Long mean = std::exp(margin);
  const Long scale = std::exp((1 - power) * margin);
  const Long logged = margin - std::log(target);
  return {std::pow(target, 2 - power) * (box_cox(logged, 2 - power) - box_cox(logged, 1 - power)),
          scale * (mean - target), scale * ((2 - power) * mean + (power - 1) * target)};
}

Derivatives loss_at(const LossFunction& loss, Long margin, Long target, Long residual) {
  const Long mean = family_of(loss.kind).of_residual ? 0 : std::exp(margin);
  const Long shape = loss.shape;
  switch (loss.kind) {
    case Loss::poisson:
      return {mean - target * margin, mean - target, mean};
    case Loss::gamma:
      return power_variance_at(margin, target, 2);
    case Loss::tweedie:
      return power_variance_at(margin, target, shape);
    case Loss::negative_binomial:
      return {(target == 0 ? 0 : target * (std::log(target) - margin)) +
                  (target + shape) * (std::log1p(mean / shape) - std::log1p(target / shape)),
              shape * (mean - target) / (mean + shape),
              shape * mean * (target + shape) / (mean + shape) / (mean + shape)};
    case Loss::logistic: {
      const Long yes = 1 / (1 + 1 / mean);
      const Long no = 1 / (1 + mean);
      return {std::max(margin * (1 - target), -margin * target) +
                  std::log1p(std::exp(-std::abs(margin))),
              yes * (1 - target) - no * target, yes * no};
    }
    case Loss::huber:
      if (std::abs(residual) <= loss.delta) break;
      return {loss.delta * (std::abs(residual) - loss.delta / 2),
              std::copysign(loss.delta, residual), 0};
    case Loss::quantile: {  // 2δ times the pinball loss, and the slope of the backends' rounded
                            // form.
      const Long slope =
          std::clamp<Long>(residual, -loss.delta, loss.delta) + (1 - 2 * shape) * loss.delta;
      return {2 * loss.delta * residual * ((residual > 0 ? 1 : 0) - shape), slope, 0};
    }
    case Loss::squared:
      break;
  }
  return {residual * residual / 2, residual, 1};
}

/// Each label's, with the whole value in the first.
std::vector<Derivatives> multinomial_at(const std::vector<Long>& margins, Index label) {
  std::vector<Derivatives> all(margins.size());
  const Long top = std::ranges::max(margins);
  Long sum = 0;
  for (const Long margin : margins) sum += std::exp(margin - top);
  for (Index k = 0; k < std::ssize(all); ++k) {
    const Long chance = std::exp(margins[k] - top) / sum;
    all[k] = {0, chance - (k == label ? 1 : 0), chance * (1 - chance)};
  }
  all[0].value = top - margins[label] + std::log(sum);
  return all;
}

}  // namespace

ExactObjective::ExactObjective(const Problem& problem, const Fit& fit)
    : problem_(problem),
      loss_{problem.loss.kind, fit.huber_delta.value_or(HUGE_VAL), fit.model.shape,
            problem.loss.labels},
      means_(problem.design.terms.size()),
      deviations_(problem.design.terms.size()),
      scales_(problem.design.terms.size()) {
  const Basis& terms = problem.design.terms;
  const auto [sums, squares] = exact_term_sums(problem, terms);
  const DoubleDouble weight = terms.intercept() ? squares[0] : to_extended(problem.total_weight);
  for (Index j = terms.first_slope(); j < terms.size(); ++j) {
    means_[j] = sums[j] / weight;
    deviations_[j] = std::sqrt(std::max((squares[j] / weight - means_[j] * means_[j]).hi, 0.0));
    if (problem.rounding_share(std::abs(means_[j].hi) / deviations_[j]) >= 1) deviations_[j] = 0;
    scales_[j] = problem.options.standardize ? deviations_[j] : 1;
    if (j >= terms.size() - problem.design.absorbed_terms) scales_[j] = 0;
  }
  if (terms.intercept()) {
    means_[0] = {};
    deviations_[0] = 1;
  }
  const Moments target = Moments::of(problem.design.rows.target, problem.design.rows.weights);
  spread_ = terms.intercept() && target.deviation() > 0
                ? target.deviation()
                : std::hypot(target.average(), target.deviation());
  if (spread_ == 0 || problem.multinomial()) spread_ = 1;
  if (problem.family.has_corner) loss_.delta = spread_ / 2;
  if (!problem.family.of_residual && target.average() > 0 && loss_.labels == 0) {
    // A row's slope is its residual times this.
    const double mean = target.average();
    const double factor =
        problem.family.canonical
            ? 1
            : static_cast<double>(loss_at(loss_, std::log(mean), mean, 0).curvature) / mean;
    spread_ *= factor;
    if (problem.family.targets != Targets::labels) mean_slope_ = mean * factor;
  }
}

ExactObjective::RowTerms ExactObjective::row_terms(const Basis& basis,
                                                   std::span<const double> weights) const {
  const RowBlock& rows = problem_.design.rows;
  const Index count = rows.columns.rows;
  std::vector<Long> margins(problem_.design.margins());
  RowTerms result{ExtendedVector(count * margins.size()),
                  std::vector<double>(count * margins.size())};
  result.residuals.resize(count);
  visit_exact_margins(
      problem_, basis, weights, [&](Index row, const ExtendedVector& sums, DoubleDouble target) {
        const Long root = std::sqrt(Long{rows.weight(row)});
        if (root == 0) return;
        for (std::size_t k = 0; k < margins.size(); ++k)
          margins[k] = as_long(sums[k]) / root + (rows.offsets.empty() ? 0 : rows.offsets[row]);
        const Long residual = as_long(sums.back() - target) / root / basis.target_scale;
        result.residuals[row] = residual;
        const std::vector<Derivatives> all =
            margins.size() > 1
                ? multinomial_at(margins, static_cast<Index>(rows.target[row]))
                : std::vector{loss_at(loss_, margins[0], rows.target[row], residual)};
        for (Index k = 0; k < std::ssize(all); ++k) {
          const auto slope = static_cast<double>(root * all[k].slope);
          result.slopes[k * count + row] = {slope,
                                            static_cast<double>(root * all[k].slope - slope)};
          result.curvatures[k * count + row] = static_cast<double>(all[k].curvature);
          result.loss += root * root * all[k].value;
        }
      });
  return result;
}

ExtendedVector ExactObjective::gradient(const Basis& basis, const RowTerms& rows) const {
  return exact_products(problem_, basis, rows.slopes);
}

/// The u that minimises (u − value)² / 2 + strength × the penalty on u without its λ, by bisection.
Long ExactObjective::proximal(Long value, Long strength) const {
  const Penalty& penalty = problem_.penalty;
  Long low = 0;
  Long high = std::abs(value);
  for (int halving = 0; halving < 70 && strength > 0; ++halving) {
    const Long middle = (low + high) / 2;
    const Long slope =
        penalty.l1_ratio + (1 - penalty.l1_ratio) * std::pow(middle, Long{penalty.p} - 1);
    (middle + strength * slope > std::abs(value) ? high : low) = middle;
  }
  return strength > 0 ? std::copysign(low, value) : value;
}

double ExactObjective::reach(const Model& model) const {
  double sum = 0;
  for (const double weight : model.weights) sum += weight == kAbsentMargin ? 0 : std::abs(weight);
  const double unit = family_of(model.loss).of_residual ? spread_ : 1;
  return 1 + (sum / model.basis.target_scale) / unit;
}

double ExactObjective::largest_step(const Fit& fit, const RowTerms& rows) const {
  const Penalty& penalty = problem_.penalty;
  const ExtendedVector slopes = gradient(problem_.design.terms, rows);
  const Long strength = penalty.lambda * problem_.divisor() / problem_.total_weight;
  double worst = 0;
  for (Index at = 0; at < problem_.size(); ++at) {
    const Index j = at % std::ssize(scales_);
    // Where the others are measured from a baseline, its own slope is minus the sum of theirs.
    if (problem_.multinomial() && at < std::ssize(scales_) && penalty.bounded(at) &&
        penalty.spares(at))
      continue;
    if (deviations_[j] == 0) continue;
    const Long unit = unit_of(j);
    const Long slope =
        as_long(slopes[at] - (centres() ? slopes[at - j] * means_[j] : DoubleDouble{})) /
        problem_.total_weight / unit;
    const Long ratio = scales_[j] / unit;
    const Long position = Long{fit.coefficients[at]} * unit;
    const Long own = strength * penalty.factor(j) * ratio * ratio;
    Long breach = own == 0 ? slope : position - proximal((position - slope) * ratio, own) / ratio;
    if (penalty.bounded())
      breach = std::clamp(breach, position - penalty.upper[j] * unit,
                          position - penalty.lower[j] * unit);
    worst = std::isnan(breach)
                ? HUGE_VAL
                : std::max(worst, static_cast<double>(std::abs(breach) /
                                                      (spread_ + 1e-5 * std::abs(position))));
  }
  return worst;
}

// A row on the fit may have any slope from −τ to 1 − τ, and a coefficient any that its penalty has
// nearby.
double ExactObjective::imbalance(const Fit& fit, const RowTerms& rows) const {
  constexpr Long kAnySlope = 2;  // No standardised gradient is so large.
  const Penalty& penalty = problem_.penalty;
  const Index size = problem_.size();
  const Long near =
      spread_ * (1e-10 + 100 * problem_.options.tol + 64 * kEpsilon * reach(fit.model));
  std::vector<Long> sum(size);
  std::vector<RangedMultiple> multiples;
  Index row = 0;
  for_each_exact_block(problem_, problem_.design.terms, [&](const ExtendedMatrix& block) {
    for (Index i = 0; i < block.rows(); ++i, ++row) {
      const Long root = std::sqrt(Long{problem_.design.rows.weight(row)});
      if (root == 0) continue;
      std::vector<Long> terms(size);
      for (Index j = 0; j < size; ++j) {
        if (deviations_[j] == 0) continue;
        terms[j] = as_long(block(i, j) - (centres() ? block(i, 0) * means_[j] : DoubleDouble{})) *
                   root / problem_.total_weight / unit_of(j);
      }
      const Long residual = rows.residuals[row];
      if (std::abs(residual) <= near) {
        multiples.push_back({std::move(terms), -loss_.shape, 1 - Long{loss_.shape}});
        continue;
      }
      for (Index j = 0; j < size; ++j)
        sum[j] += terms[j] * ((residual > 0 ? 1 : 0) - Long{loss_.shape});
    }
  });
  for (Index j = 0; j < size && penalty.active(); ++j) {
    if (deviations_[j] == 0) continue;
    const auto slope_at = [&](Long coefficient) -> Long {
      if (penalty.bounded() && coefficient < penalty.lower[j]) return -kAnySlope;
      if (penalty.bounded() && coefficient > penalty.upper[j]) return kAnySlope;
      const Long steepness =
          penalty.l1_ratio + (1 - penalty.l1_ratio) *
                                 std::pow(std::abs(coefficient * scales_[j]), Long{penalty.p} - 1);
      const Long strength =
          penalty.lambda * penalty.factor(j) * problem_.divisor() / problem_.total_weight;
      return std::copysign(std::min(kAnySlope, strength * steepness * scales_[j] / unit_of(j)),
                           coefficient);
    };
    std::vector<Long> own(size);
    own[j] = 1;
    const Long room = near / unit_of(j);
    multiples.push_back({std::move(own), slope_at(fit.coefficients[j] - room),
                         slope_at(fit.coefficients[j] + room)});
  }
  return least_imbalance(std::move(sum), multiples);
}

std::vector<Check> ExactObjective::optimality(const Fit& fit) const {
  const Penalty& penalty = problem_.penalty;
  const bool corner = problem_.family.has_corner;
  const RowTerms rows = row_terms(unstacked(fit.model.basis), fit.model.weights);
  Long objective = rows.loss / problem_.divisor() / (corner ? 2 * loss_.delta : 1);
  for (Index j = 0; j < problem_.size(); ++j) {
    const Long size = std::abs(Long{fit.coefficients[j]} * scales_[j % scales_.size()]);
    objective += penalty.lambda * penalty.factor(j) *
                 (penalty.l1_ratio * size +
                  (1 - penalty.l1_ratio) * std::pow(size, Long{penalty.p}) / penalty.p);
  }
  const double worst = corner ? imbalance(fit, rows) : largest_step(fit, rows);
  const double tolerance = 1e-9 + 100 * problem_.options.tol +
                           64 * kEpsilon * reach(fit.model) * (1 + mean_slope_ / spread_);
  const double bulk = std::abs(static_cast<double>(objective)) +
                      1e-3 * spread_ * (corner ? 1 : std::min(spread_, loss_.delta)) *
                          problem_.total_weight / problem_.divisor();
  return {{"optimality conditions", worst, tolerance,
           fmt::format("a gap of {}, and float64 weights", Option::tol)},
          {"objective",
           std::abs(fit.objective.value_or(HUGE_VAL) - static_cast<double>(objective)) / bulk,
           tolerance, "the same"}};
}

std::vector<Check> ExactObjective::sums(const Fit& fit, Backend& backend) const {
  const Basis basis = unstacked(fit.model.basis);
  const Index size = problem_.size();
  std::vector<double> weights = fit.model.weights;
  // Away from the optimum, but not so far that an offset which they cancel overflows the mean.
  const double offsets = problem_.family.of_residual ? 0 : offset_size(problem_);
  for (double& weight : weights)
    weight *= weight == kAbsentMargin ? 1 : 1 - 0.5 / std::max(offsets, 1.0);
  const RowTerms rows = row_terms(basis, weights);
  const ExtendedVector slopes = gradient(basis, rows);
  std::vector<Long> norms(size);
  std::vector<Long> diagonal(size);
  Long slope_norm = 0;
  Index row = 0;
  for_each_exact_block(problem_, basis, [&](const ExtendedMatrix& block) {
    for (Index i = 0; i < block.rows(); ++i, ++row) {
      for (Index j = 0; j < size; ++j) {
        const Index at = j / basis.size() * problem_.design.row_count() + row;
        const Long square = as_long(block(i, j % basis.size()) * block(i, j % basis.size()));
        if (j % basis.size() == 0) slope_norm = std::hypot(slope_norm, as_long(rows.slopes[at]));
        norms[j] += square;
        diagonal[j] += square * rows.curvatures[at];
      }
    }
  });
  LossFunction loss = loss_;
  loss.delta *= basis.target_scale;
  const Sums sums =
      backend.load(problem_.design.rows)
          ->evaluate({fit.model.basis, to_extended(weights), loss}, {SecondOrder::gram});
  double slope_error = 0;
  double curvature_error = 0;
  const auto note = [](double& worst, Long difference, Long unit) {
    if (difference != 0)
      worst = std::isnan(difference)
                  ? HUGE_VAL
                  : std::max(worst, static_cast<double>(std::abs(difference) / unit));
  };
  for (Index j = 0; j < size; ++j) {
    note(slope_error, sums.gradient[j].hi / basis.target_scale - as_long(slopes[j]),
         std::sqrt(norms[j]) * (slope_norm + spread_ * std::sqrt(problem_.total_weight)));
    note(curvature_error, sums.gram[j * size + j] - diagonal[j], diagonal[j] + 1e-6 * norms[j]);
  }
  const double rounding = kEpsilon * reach(fit.model) *
                          (64 + 4 * std::sqrt(static_cast<double>(problem_.used_rows + size)));
  const std::string source = "float64 rounding of the margins";
  std::vector<Check> checks{{"gradient of the loss", slope_error, rounding, source}};
  // Huber's curvature jumps, so rounding can move a whole row's.
  if (!problem_.family.has_delta)
    checks.push_back({"curvatures of the loss", curvature_error, rounding, source});
  return checks;
}

std::vector<double> ExactObjective::replay(double step, Index steps) const {
  const Basis& terms = problem_.design.terms;
  const Penalty& penalty = problem_.penalty;
  std::vector<double> weights = start_coefficients(problem_.options, terms.size());
  for (Index count = 0; count < steps; ++count) {
    const ExtendedVector slopes = gradient(terms, row_terms(terms, weights));
    for (Index j = 0; j < terms.size(); ++j) {
      const Long scale = scales_[j];
      const Long strength = step * penalty.lambda * penalty.factor(j) * scale * scale;
      const Long moved = weights[j] - step * as_long(slopes[j]) / problem_.divisor();
      weights[j] = static_cast<double>(penalty.quadratic() || scale == 0
                                           ? moved - strength * weights[j]
                                           : proximal(moved * scale, strength) / scale);
    }
  }
  return weights;
}

}  // namespace talweg
