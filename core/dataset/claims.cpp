#include "core/dataset/claims.hpp"

#include <ranges>

#include "core/base/across_ranks.hpp"
#include "core/base/rounding.hpp"
#include "core/dataset/parts.hpp"
#include "core/objective/family.hpp"
#include "talweg/backend/host_maths.hpp"

namespace talweg {
namespace {

/// For what passes through exp and log, which the backends round differently.
constexpr double kTranscendentalError = 1e-9;

/// Where the CPU's own sum overflows, there is nothing to compare.
bool agree(DoubleDouble claimed, DoubleDouble found, double tolerance) {
  return !std::isfinite(found.hi + tolerance) ||
         std::abs((claimed - found).hi) <= tolerance + std::numeric_limits<double>::min();
}

bool agree(double claimed, double found, double tolerance) {
  return agree(to_extended(claimed), to_extended(found), tolerance);
}

template <class Tolerance>
bool all_agree(const ExtendedVector& claimed, const ExtendedVector& found, Tolerance tolerance) {
  for (Index j = 0; j < std::ssize(claimed); ++j) {
    if (!agree(claimed[j], found[j], tolerance(j))) return false;
  }
  return true;
}

std::vector<double> weights_of(ResidentRows& rows, const Point& point) {
  return rows.curvatures({point.basis, {}, {}});
}

}  // namespace

void Reference::recompute(const Point& point, ResidentRows& slice, bool has_offsets) {
  rows_ += slice.rows();
  has_offsets_ = has_offsets;
  at_zero += slice.evaluate({point.basis, {}, {}}, {SecondOrder::moments});
  const bool squared = point.loss.kind == Loss::squared;
  here += slice.evaluate(point, {squared ? SecondOrder::none : SecondOrder::moments});
}

void Reference::finish(const Point& point, Ranks* ranks) {
  rows_ = total_of(ranks, rows_);
  has_offsets_ = on_any(ranks, has_offsets_);
  at_zero = merged(ranks, std::move(at_zero));
  here = merged(ranks, std::move(here));
  if (at_zero.gradient.empty()) return;
  const bool squared = point.loss.kind == Loss::squared;
  if (squared) {
    here.term_sums = at_zero.term_sums;
    here.term_squares = at_zero.term_squares;
  }

  // A margin's rounding goes with the sizes of its parts: terms, and any target or offset.
  const double root_weight = std::sqrt(at_zero.totals.weight);
  double size = 0;
  if (!family_of(point.loss.kind).of_residual) {
    size = root_weight;
  } else if ((squared || has_offsets_) && !point.homogeneous) {
    size = std::sqrt(at_zero.totals.target_squares) + std::sqrt(2 * at_zero.totals.loss);
  }
  double root_curvature = 0;
  for (Index j = 0; j < point.basis.size(); ++j) {
    if (norm(j) > 0) root_curvature = std::max(root_curvature, curved_norm(j) / norm(j));
  }
  double curved_size = size * root_curvature;
  for (Index j = 0; j < std::ssize(point.coefficients); ++j) {
    if (point.coefficients[j].hi == kAbsentMargin) continue;
    size += std::abs(point.coefficients[j].hi) * norm(j);
    curved_size += std::abs(point.coefficients[j].hi) * curved_norm(j);
  }
  const double error = relative_error(squared ? point.arithmetic : Arithmetic::float64);
  margin_error_ = error * size;
  curved_margin_error_ = error * curved_size;
  slope_error_ = error * here.totals.absolute / root_weight;
}

bool Reference::finite() const {
  return std::isfinite(at_zero.totals.loss) &&
         std::ranges::all_of(at_zero.term_squares,
                             [](DoubleDouble sum) { return std::isfinite(sum.hi); });
}

double Reference::relative_error(Arithmetic arithmetic) const {
  return epsilon_of(arithmetic) *
         (256 + 16 * std::sqrt(static_cast<double>(rows_ + std::ssize(here.gradient))));
}

double Reference::gradient_error(Index j) const {
  return curved_norm(j) * curved_margin_error_ + norm(j) * slope_error_;
}

void CensusClaim::recompute(const Point& point, ResidentRows& slice, Index) {
  found += slice.census(point.loss, 1)[0];
}

bool CensusClaim::holds(const Point&, const Reference&, Ranks* ranks) const {
  const Census all = merged(ranks, found);
  return claimed.rows == all.rows && claimed.used_rows == all.used_rows &&
         claimed.invalid_rows == all.invalid_rows && claimed.min_weight == all.min_weight &&
         agree(claimed.total_weight(), all.total_weight(), 4 * kEpsilon * all.total_weight());
}

bool SumsClaim::holds(const Point& point, const Reference& reference, Ranks*) const {
  const Sums& found = reference.here;
  if (!all_agree(claimed.gradient, found.gradient,
                 [&](Index j) { return reference.gradient_error(j); }))
    return false;
  if (fits > 1) return true;

  const RowTotals& totals = found.totals;
  const Family& family = family_of(point.loss.kind);
  const double margins = reference.margin_error();
  const double root_weight = std::sqrt(totals.weight);
  const double error = reference.relative_error() +
                       (family.quadratic ? 0 : kTranscendentalError + margins / root_weight);
  // A loss such as Poisson's has parts of both signs.
  const double loss_size = std::abs(totals.loss) + (family.of_residual ? 0 : totals.weight);
  const double slope_size = totals.absolute + (family.of_residual ? 0 : std::abs(totals.target));
  const RowTotals& given = claimed.totals;
  if (!agree(given.weight, totals.weight, error * totals.weight) ||
      !agree(given.loss, totals.loss,
             error * loss_size + margins * (totals.absolute / root_weight + margins)) ||
      !agree(given.absolute, totals.absolute, error * slope_size + margins * root_weight) ||
      !agree(given.target, totals.target, error * std::sqrt(totals.target_squares) * root_weight) ||
      !agree(given.target_squares, totals.target_squares, error * totals.target_squares))
    return false;
  return !family.quadratic ||
         (all_agree(claimed.term_sums, found.term_sums,
                    [&](Index j) { return error * reference.norm(j) * root_weight; }) &&
          all_agree(claimed.term_squares, found.term_squares,
                    [&](Index j) { return error * found.term_squares[j].hi; }));
}

void ProductClaim::recompute(const Point& point, ResidentRows& slice, Index) {
  Point exact = point;
  exact.arithmetic = std::max(arithmetic, point.arithmetic);
  found += slice.hessian_product(exact, vector);
}

bool ProductClaim::holds(const Point& point, const Reference& reference, Ranks* ranks) const {
  double size = 0;
  for (Index j = 0; j < std::ssize(sizes); ++j) size += sizes[j] * reference.curved_norm(j);
  const double error =
      reference.relative_error(arithmetic) +
      (point.loss.kind == Loss::squared ? 0 : kTranscendentalError + reference.margin_error());
  return all_agree(claimed, merged(ranks, found).gradient,
                   [&](Index j) { return error * size * reference.curved_norm(j); });
}

void TransposedClaim::recompute(const Point& point, ResidentRows& slice, Index first_row) {
  found +=
      {{},
       slice.transposed_product(point.basis, std::span(by_row).subspan(first_row, slice.rows()),
                                Arithmetic::float64)};
  const double* size = &sizes[first_row];
  for (const double weight : weights_of(slice, point)) squares += weight * std::pow(*size++, 2);
}

bool TransposedClaim::holds(const Point&, const Reference& reference, Ranks*) const {
  return all_agree(claimed, found.gradient, [&](Index j) {
    return reference.relative_error() * reference.norm(j) * std::sqrt(squares);
  });
}

void KernelClaim::recompute(const Point& point, ResidentRows& slice, Index first_row) {
  std::vector<double> unweighted = weights_of(slice, point);
  for (Index i = 0; i < slice.rows(); ++i) {
    if (unweighted[i] == 0) continue;
    total += by_row[first_row + i];
    unweighted[i] = by_row[first_row + i] / unweighted[i];
  }
  found += {{}, slice.transposed_product(point.basis, unweighted, Arithmetic::double_double)};
}

bool KernelClaim::holds(const Point&, const Reference& reference, Ranks*) const {
  // Each uᵢ is about 1 / √Kᵢᵢ, so no entry adds much more than 1.
  const auto rows = static_cast<double>(by_row.size());
  double length = 0;
  for (const double entry : by_row) length += std::abs(entry);
  double squares = 0;
  double centring = 0;
  for (Index j = 0; j < std::ssize(found.gradient); ++j) {
    const double centre = scaling.centres[j];
    const double factor = scaling.factors[j];
    squares += std::pow((found.gradient[j] - two_product(centre, total)).hi * factor, 2);
    centring += std::pow(centre * factor * length, 2);
  }
  const double error = reference.relative_error(std::min(arithmetic, Arithmetic::float64));
  return agree(claimed, squares, error * rows * (rows + std::sqrt(centring)));
}

void ByRowClaim::recompute(const Point& point, ResidentRows& slice, Index first_row) {
  const std::vector<double> found =
      ask == ByRow::margins ? slice.margins(point) : slice.curvatures(point);
  const std::vector<double> weights = weights_of(slice, point);
  for (Index i = 0; i < slice.rows(); ++i) {
    if (weights[i] == 0 && ask == ByRow::margins) continue;
    const double weight = ask == ByRow::margins ? weights[i] : 1;
    squared_distance += weight * std::pow(claimed[first_row + i] - found[i], 2);
    squared_size += weight * found[i] * found[i];
  }
}

bool ByRowClaim::holds(const Point&, const Reference& reference, Ranks*) const {
  return agree(std::sqrt(squared_distance), 0,
               reference.relative_error() * std::sqrt(squared_size) +
                   (ask == ByRow::margins ? reference.margin_error() : 0));
}

void ScoreClaim::recompute(const Point& point, ResidentRows& slice, Index) {
  found += slice.score(point);
}

bool ScoreClaim::holds(const Point& point, const Reference& reference, Ranks* ranks) const {
  const Score all = merged(ranks, found);
  const double margins = reference.margin_error();
  const double targets =
      family_of(point.loss.kind).of_residual ? 0 : std::abs(reference.here.totals.target);
  const double error =
      (kTranscendentalError + reference.relative_error() * targets / all.deviance) * all.deviance +
      (family_of(point.loss.kind).has_corner ? margins * std::sqrt(all.weight) : 0) +
      margins *
          (2 * std::sqrt(all.deviance) * std::max(1.0, std::sqrt(targets / all.weight)) + margins);
  return agree(claimed.weight, all.weight, reference.relative_error() * all.weight) &&
         agree(claimed.deviance, all.deviance, error) &&
         agree(claimed.squares, all.squares, (1e-6 + 100 * error / all.deviance) * all.squares);
}

void ExtremesClaim::recompute(const Point& point, ResidentRows& slice, Index) {
  found += slice.extremes(point);
}

bool ExtremesClaim::holds(const Point&, const Reference& reference, Ranks* ranks) const {
  const Extremes all = merged(ranks, found);
  const double error = kTranscendentalError * (all.open + all.closed) +
                       reference.margin_error() / std::sqrt(reference.at_zero.totals.weight);
  return agree(claimed.open, all.open, error) && agree(claimed.closed, all.closed, error);
}

void MedianClaim::recompute(const Point& point, ResidentRows& slice, Index) {
  // The basis's terms are at most about 1, bar outliers, which a median can spare.
  double error = 1e-6 * std::abs(claimed);
  for (const DoubleDouble coefficient : point.coefficients)
    error += 1e-12 * std::abs(coefficient.hi);
  const std::vector<double> margins = slice.margins(point);
  const std::vector<double> row_weights = weights_of(slice, point);
  for (Index i = 0; i < slice.rows(); ++i) {
    if (kind == MedianOf::sizes_above_zero && margins[i] == 0) continue;
    const double value = kind == MedianOf::values ? margins[i] : std::abs(margins[i]);
    weights[0] += value < claimed - error ? row_weights[i] : 0;
    weights[1] += value > claimed + error ? row_weights[i] : 0;
    weights[2] += row_weights[i];
  }
}

bool MedianClaim::holds(const Point&, const Reference&, Ranks* ranks) const {
  const std::vector<double> all = added(ranks, weights);
  return std::max(all[0], all[1]) <= (0.5 + 1e-9) * all[2];
}

void LikelihoodClaim::recompute(const Point& point, ResidentRows& slice, Index) {
  found += slice.likelihood(point, rule);
}

bool LikelihoodClaim::holds(const Point& point, const Reference& reference, Ranks* ranks) const {
  const Likelihood all = merged(ranks, found);
  const double weight = reference.here.totals.weight;
  const double margins = reference.curved_margin_error();
  if (rule.by_shape) {  // Its slope moves the shape, which the curvature puts a scale on.
    const double error = (1e-7 + reference.margin_error()) * std::abs(all.by_shape.curvature) +
                         kTranscendentalError * weight / std::pow(point.loss.shape, 2);
    return agree(claimed.by_shape.slope, all.by_shape.slope, error * point.loss.shape) &&
           agree(claimed.by_shape.curvature, all.by_shape.curvature, error);
  }
  return agree(claimed.pearson, all.pearson,
               (kTranscendentalError + reference.margin_error()) * all.pearson +
                   margins * (2 * std::sqrt(all.pearson) + margins)) &&
         agree(
             claimed.saturated, all.saturated,
             kTranscendentalError * (std::abs(all.saturated) + std::min(weight, reference.rows())));
}

void MeatClaim::recompute(const Point& point, ResidentRows& slice, Index) {
  found += slice.meat(point, {rule,
                              {root, std::ssize(root) / point.basis.size()},
                              Arithmetic::float64,
                              to_extended(vector)});
}

bool MeatClaim::holds(const Point&, const Reference& reference, Ranks* ranks) const {
  const Meat all = merged(ranks, found);
  // The rule's limit is the rounding of a leverage, and dividing by 1 − h magnifies all rounding.
  const double freedom = all.leverages.min_freedom;
  const double relative = kTranscendentalError + rule.min_freedom / freedom;
  const auto error = [&](Index j) {
    return relative * norms[j] + reference.gradient_error(j) / freedom;
  };
  double size = 0;
  double size_error = 0;
  for (Index j = 0; j < std::ssize(vector); ++j) {
    size += std::abs(vector[j]) * norms[j];
    size_error += std::abs(vector[j]) * error(j);
  }
  const auto sound = [&](Index j) {  // A claim that is not finite would make its own tolerance so.
    return std::isfinite(norms[j]) || !std::isfinite(all.sums.gradient[j].hi);
  };
  return claimed.leverages.exact_rows == all.leverages.exact_rows &&
         std::ranges::all_of(std::views::iota(Index{0}, std::ssize(norms)), sound) &&
         all_agree(claimed.sums.gradient, all.sums.gradient,
                   [&](Index j) { return error(j) * (size + size_error) + norms[j] * size_error; });
}

void ClusterClaim::recompute(const Point& point, ResidentRows& slice, Index) {
  slice.add_cluster_scores(point, range, found);
}

bool ClusterClaim::holds(const Point& point, const Reference& reference, Ranks* ranks) const {
  const std::vector<double> all = added(ranks, found);
  // These sums are float64, even where the margins have more digits.
  const RowTotals& totals = reference.here.totals;
  const double rounding = reference.relative_error() * totals.absolute / std::sqrt(totals.weight);
  for (Index k = 0; k < std::ssize(all); ++k) {
    const Index j = k % point.basis.size();
    if (!agree(claimed[k], all[k], reference.gradient_error(j) + rounding * reference.norm(j)))
      return false;
  }
  return true;
}

bool StepClaim::holds(const Point&, const Reference& reference, Ranks*) const {
  std::vector<double> errors(claimed.size());
  for (Index j = 0; j < std::ssize(errors); ++j) errors[j] = reference.gradient_error(j);
  return step_holds(before, claimed, to_double(reference.here.gradient), errors);
}

bool step_holds(Run before, std::span<const double> after, std::span<const double> gradient,
                std::span<const double> errors) {
  // Rounding can move a stop rule's verdict by a step.
  before.rule.stop_gradient = before.rule.stop_change = -1;
  const std::vector<double> from = before.coefficients;
  step_once(before, 0, gradient);
  for (std::size_t j = 0; j < after.size(); ++j) {
    const double size = std::abs(from[j]) + before.rule.step * std::abs(gradient[j]);
    if (!agree(after[j], before.coefficients[j], before.rule.step * errors[j] + 1e-12 * size))
      return false;
  }
  return true;
}

}  // namespace talweg
