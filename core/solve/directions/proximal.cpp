#include <algorithm>
#include <utility>

#include "core/base/rounding.hpp"
#include "core/solve/directions/dual_point.hpp"
#include "talweg/backend/host_maths.hpp"

namespace talweg {
namespace {

class ProximalSolver : public DirectionSolver {
 public:
  ProximalSolver(const Objective& objective, const Plan& plan,
                 std::unique_ptr<SlopeHessian> hessian)
      : objective_(objective),
        hessian_(std::move(hessian)),
        solver_(objective.problem),
        projection_(max_condition(objective.problem, plan), objective.problem.threads()) {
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
    if (step.new_model) {
      solver_.forget_hessian();
      projection_.forget_hessian();
    }
    const SlopeHessian& hessian = *hessian_;
    std::vector<TermPenalty> penalties;
    penalties.reserve(hessian.size());
    Vector start = hessian.position(coefficients);
    for (Index k = 0; k < hessian.size(); ++k) {
      penalties.push_back(objective_.term_penalty(hessian.terms[k], hessian.norms[k]));
      start[k] = penalties[k].clamp(start[k]);
    }
    SeparablePoint point{start, hessian.slope(gradient)};
    solver_.minimise(*hessian_, penalties, point);

    rank = objective_.basis.first_slope();
    for (Index k = 0; k < hessian.size(); ++k) {
      const Index j = hessian.terms[k];
      const TermPenalty& own = penalties[k];
      const double end = point.position[k];
      if (end <= own.lower || end >= own.upper) {
        const auto [lower, upper] = objective_.bounds(j);
        step.change[j] = to_extended(end <= own.lower ? lower : upper) - coefficients[j];
      } else if (std::abs(end) < std::abs(start[k]) / 2) {
        step.change[j] = to_extended(end / hessian.norms[k]) - coefficients[j];
      } else {
        step.change[j] = to_extended(point.movement[k] / hessian.norms[k]);
      }
      rank += own.pinned(end) ? 0 : 1;
    }
    const double intercept_squares = hessian.complete_step(gradient, step.change);

    const Problem& problem = objective_.problem;
    const double loss = std::abs(iterate.sums.totals.loss);
    const bool projected = !(problem.penalty.spares_any() || problem.multinomial()) ||
                           projection_.apply(*hessian_, penalties, point);
    condition = std::max(solver_.condition(), projection_.condition());
    if (!projected) {
      // Many terms may fit the rows exactly, and squared loss then bounds its own gap.
      step.slow = !(problem.family.quadratic && problem.wide());
      step.gap = step.slow ? HUGE_VAL : loss + objective_.penalty_at(coefficients);
      return step;
    }
    const double distance = std::sqrt(
        std::abs(intercept_squares + dot(point.movement.data(),
                                         hessian_->times(point.movement).data(), hessian.size())));
    add_other_terms(gradient, distance, penalties, start, point.slope);
    step.gap = duality_gap(penalties, start, point.slope, distance, loss);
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
      const bool held =
          slopes[k] > 0 ? positions[k] <= penalties[k].lower : positions[k] >= penalties[k].upper;
      if (slopes[k] != 0 && !held && !penalties[k].absent())
        shrinkage = std::min(shrinkage, limit / std::abs(slopes[k]) * (1 - 2 * kEpsilon));
    }
    return std::min(gap_at(1), shrinkage > 0 ? gap_at(shrinkage) : HUGE_VAL);
  }

  SeparableSolver solver_;
  DualProjection projection_;
};

class WorkingSetSolver final : public ProximalSolver {
 public:
  WorkingSetSolver(const Objective& objective, const Plan& plan)
      : ProximalSolver(objective, plan, nullptr),
        problem_(objective.problem),
        arithmetic_(plan.hessian),
        varying_(objective.varying_terms()),
        in_set_(objective.size()) {}

 private:
  /// How steeply the loss falls as a coefficient leaves 0, in the better way that its bounds allow.
  double descent_rate(const ExtendedVector& gradient, Index j) const {
    const double slope =
        gradient[j].hi -
        (objective_.basis.intercept() ? gradient[0].hi * objective_.terms[j].mean : 0);
    const auto [lower, upper] = objective_.bounds(j);
    return std::max(lower < 0 ? slope : -HUGE_VAL, upper > 0 ? -slope : -HUGE_VAL);
  }

  bool update_working_set(const ExtendedVector& gradient, const Iterate& iterate) override {
    constexpr Index kMinSet = 96;
    constexpr double kNearLimit = 0.8;
    const double l1 = objective_.standard_penalty().l1;
    std::vector<std::pair<double, Index>> wanted;
    Index in_use = 0;
    Index violations = 0;
    for (const Index j : varying_) {
      const bool used = iterate.coefficients[j].hi != 0 || problem_.penalty.spares(j);
      const double score = used ? HUGE_VAL
                                : descent_rate(gradient, j) /
                                      (l1 * problem_.penalty.factor(j) * objective_.terms[j].scale);
      in_use += used ? 1 : 0;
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
    hessian_ = multiplies_working_set(problem_, problem_.skips_gram() ? std::ssize(terms) : count)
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
          descent_rate(gradient, j) + std::sqrt(max_curvature) * norms[j] * distance;
      const double factor = problem_.penalty.factor(j);
      if (in_set_[j] || slope <= standard.l1 * scale * factor) continue;
      penalties.push_back(standard.on_multiple(scale, factor));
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
    return std::make_unique<WorkingSetSolver>(objective, plan);
  if (plan.form == HessianForm::implicit || plan.form == HessianForm::products)
    return std::make_unique<ProximalSolver>(objective, plan, implicit_hessian(objective, iterate));
  Sums& sums = iterate.sums;
  if (sums.gram.empty()) return active_set_solver(objective, std::exchange(sums.extended_gram, {}));
  return std::make_unique<ProximalSolver>(objective, plan,
                                          stored_hessian(objective, std::exchange(sums.gram, {})));
}

}  // namespace talweg
