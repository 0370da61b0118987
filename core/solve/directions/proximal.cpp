#include <algorithm>
#include <utility>

#include "core/base/rounding.hpp"
#include "core/solve/directions/separable.hpp"

namespace talweg {
namespace {

class ProximalSolver : public DirectionSolver {
 public:
  ProximalSolver(const Objective& objective, std::unique_ptr<SlopeHessian> hessian)
      : objective_(objective), hessian_(std::move(hessian)), solver_(objective.problem) {
    norms.assign(objective.size(), std::sqrt(objective.problem.total_weight));
    for (Index j = objective.basis.first_slope(); j < objective.size(); ++j)
      norms[j] *= objective.terms[j].sd;
  }

  Step solve(const Iterate& iterate) override {
    const ExtendedVector& coefficients = iterate.coefficients;
    const ExtendedVector gradient = objective_.coordinates.solver_gradient(iterate.sums.gradient);
    Step step{.change = ExtendedVector(coefficients.size()),
              .gap_floor = 256 * kEpsilon * objective_.penalty_at(coefficients),
              .new_model = update_working_set(gradient, iterate)};
    if (step.new_model) solver_.forget_hessian();
    const SlopeHessian& hessian = *hessian_;
    const TermPenalty standard = objective_.standard_penalty();
    std::vector<TermPenalty> penalties;
    for (Index k = 0; k < hessian.size(); ++k) {
      const Index j = hessian.terms[k];
      penalties.push_back(standard.on_multiple(objective_.terms[j].scale / hessian.norms[k]));
      if (!std::isfinite(penalties[k].l1 + penalties[k].lp)) throw objective_.penalty_overflow(j);
    }
    Vector start = hessian.position(coefficients);
    SeparablePoint point{start, hessian.slope(gradient)};
    solver_.minimise(*hessian_, penalties, point);
    condition = solver_.condition();

    rank = objective_.basis.first_slope();
    double movement_squares = 0;
    const Vector product = hessian_->times(point.movement);
    for (Index k = 0; k < hessian.size(); ++k) {
      const Index j = hessian.terms[k];
      const bool shrank = std::abs(point.position[k]) < std::abs(start[k]) / 2;
      step.change[j] = shrank ? to_extended(point.position[k] / hessian.norms[k]) - coefficients[j]
                              : to_extended(point.movement[k] / hessian.norms[k]);
      movement_squares += point.movement[k] * product[k];
      rank += point.position[k] != 0 ? 1 : 0;
    }
    movement_squares += hessian.complete_step(gradient, step.change);

    const double distance = std::sqrt(std::abs(movement_squares));
    add_other_terms(gradient, distance, penalties, start, point.slope);
    step.gap =
        duality_gap(penalties, start, point.slope, distance, std::abs(iterate.sums.totals.loss));
    return step;
  }

 protected:
  /// May change the Hessian's terms, and returns true if it did.
  virtual bool update_working_set(const ExtendedVector&, const Iterate&) { return false; }
  /// Appends the terms that the Hessian lacks, each with a bound on its slope after the step.
  virtual void add_other_terms(const ExtendedVector&, double, std::vector<TermPenalty>&, Vector&,
                               Vector&) const {}

  const Objective& objective_;
  std::unique_ptr<SlopeHessian> hessian_;

 private:
  /// The dual point is the residual after the step, which moves the predictions by `distance`. The
  /// residual before it, the usual choice, leaves a lasso's gap at 1e-5 even at the optimum.
  static double duality_gap(std::span<const TermPenalty> penalties, const Vector& positions,
                            const Vector& slopes, double distance, double loss) {
    const auto gap_at = [&](double shrinkage) {
      const double apart = distance + (1 - shrinkage) * std::sqrt(2 * loss);
      double gap = apart * apart / 2;
      for (std::size_t k = 0; k < penalties.size(); ++k)
        gap += penalties[k].mismatch(positions[k], -shrinkage * slopes[k]);
      return gap;
    };
    // A lasso needs every slope within its limit. So, nearly, does a p close to 1.
    double shrinkage = 1;
    for (std::size_t k = 0; k < penalties.size(); ++k) {
      const double limit = penalties[k].l1 + (penalties[k].p < 1.01 ? penalties[k].lp : 0);
      if (slopes[k] != 0)
        shrinkage = std::min(shrinkage, limit / std::abs(slopes[k]) * (1 - 2 * kEpsilon));
    }
    return std::min(gap_at(1), shrinkage > 0 ? gap_at(shrinkage) : HUGE_VAL);
  }

  SeparableSolver solver_;
};

class WorkingSetSolver final : public ProximalSolver {
 public:
  WorkingSetSolver(const Objective& objective, Arithmetic arithmetic)
      : ProximalSolver(objective, nullptr),
        problem_(objective.problem),
        arithmetic_(arithmetic),
        varying_(objective.varying_terms()),
        in_set_(objective.size()) {}

 private:
  double centred_slope(const ExtendedVector& gradient, Index j) const {
    return std::abs(gradient[j].hi -
                    (objective_.basis.intercept() ? gradient[0].hi * objective_.terms[j].mean : 0));
  }

  bool update_working_set(const ExtendedVector& gradient, const Iterate& iterate) override {
    constexpr Index kMinSet = 96;
    constexpr double kNearLimit = 0.8;
    const double l1 = objective_.standard_penalty().l1;
    std::vector<std::pair<double, Index>> wanted;
    Index in_use = 0;
    Index violations = 0;
    for (const Index j : varying_) {
      const double score = iterate.coefficients[j].hi != 0
                               ? HUGE_VAL
                               : centred_slope(gradient, j) / (l1 * objective_.terms[j].scale);
      in_use += iterate.coefficients[j].hi != 0 ? 1 : 0;
      // Rounding can put a copy of a term in use on either side of the limit.
      violations += !in_set_[j] && score > 1 - 1e-6 ? 1 : 0;
      if (score > kNearLimit) wanted.emplace_back(score, j);
    }
    if (hessian_ && violations == 0) return false;

    const Index rows = problem_.used_rows;
    const Index all = std::ssize(varying_);
    const Index before = hessian_ ? hessian_->size() : 0;
    const Index count = std::min(
        std::ssize(wanted), std::max({kMinSet, 3 * in_use, before + std::min(violations, before)}));
    std::vector<Index> terms = varying_;
    if (2 * in_use < all && (all > rows || (2 * count < all && 4 * violations < 3 * all))) {
      std::ranges::nth_element(wanted, wanted.begin() + count, std::greater());
      terms.resize(count);
      for (Index k = 0; k < count; ++k) terms[k] = wanted[k].second;
      std::ranges::sort(terms);
    }
    hessian_.reset();
    hessian_ = problem_.wide() && count > std::max<Index>(4 * rows, 2000)
                   ? implicit_hessian(objective_, iterate)
                   : partial_hessian(objective_, iterate, std::move(terms), arithmetic_);
    in_set_.assign(in_set_.size(), false);
    for (const Index j : hessian_->terms) in_set_[j] = true;
    return true;
  }

  void add_other_terms(const ExtendedVector& gradient, double distance,
                       std::vector<TermPenalty>& penalties, Vector& positions,
                       Vector& slopes) const override {
    const TermPenalty standard = objective_.standard_penalty();
    // Poisson's curvature has no bound but that of all its rows together.
    const double max_curvature = std::min(
        problem_.family.max_curvature,
        std::max(hessian_->intercept_curvature, problem_.total_weight) / problem_.min_weight);
    for (const Index j : varying_) {
      const double scale = objective_.terms[j].scale;
      const double slope =
          centred_slope(gradient, j) + std::sqrt(max_curvature) * norms[j] * distance;
      if (in_set_[j] || slope <= standard.l1 * scale) continue;
      penalties.push_back(standard.on_multiple(scale));
      positions.push_back(0);
      slopes.push_back(slope);
    }
  }

  const Problem& problem_;
  Arithmetic arithmetic_;
  std::vector<Index> varying_;
  std::vector<bool> in_set_;
};

}  // namespace

std::unique_ptr<DirectionSolver> proximal_solver(const Objective& objective, const Plan& plan,
                                                 Iterate& iterate) {
  if (plan.form == HessianForm::working_set)
    return std::make_unique<WorkingSetSolver>(objective, plan.hessian);
  if (plan.form == HessianForm::implicit)
    return std::make_unique<ProximalSolver>(objective, implicit_hessian(objective, iterate));
  Sums& sums = iterate.sums;
  if (sums.gram.empty()) return active_set_solver(objective, std::exchange(sums.extended_gram, {}));
  return std::make_unique<ProximalSolver>(objective,
                                          stored_hessian(objective, std::exchange(sums.gram, {})));
}

}  // namespace talweg
