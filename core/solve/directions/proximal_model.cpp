#include "core/solve/directions/proximal_model.hpp"

#include <algorithm>

#include "core/objective/loss_facts.hpp"
#include "core/solve/directions/separable.hpp"

namespace talweg {
namespace {

TermPenalty standard_penalty(const Problem& problem, const Frame& frame) {
  return problem.penalty.beside_sum(problem.divisor(), frame.basis.target_scale);
}

class ProximalModel : public LocalModel {
 public:
  ProximalModel(const Problem& problem, const Frame& frame, std::unique_ptr<SlopeHessian> hessian)
      : problem_(problem), frame_(frame), hessian_(std::move(hessian)), solver_(problem) {
    norms.assign(problem.size(), std::sqrt(problem.total_weight));
    for (Index j = frame.basis.first_slope(); j < problem.size(); ++j)
      norms[j] *= frame.statistics.terms[j].deviation;
  }

  bool follows_penalty() const override { return true; }

  Proposal propose(const Pass& pass, const ExtendedVector& state) override {
    const ExtendedVector gradient = frame_.coordinates.state_gradient(pass.audit.gradient);
    Proposal proposal{ExtendedVector(state.size()), penalty_at(problem_, frame_, state)};
    proposal.fresh_start = widen_search(gradient, state);
    const DoubleDouble level = frame_.basis.intercept() ? gradient[0] : DoubleDouble{};
    const SlopeHessian& hessian = *hessian_;
    const TermPenalty standard = standard_penalty(problem_, frame_);

    std::vector<TermPenalty> penalties;
    SeparablePoint point;
    for (Index k = 0; k < hessian.size(); ++k) {
      const Index j = hessian.terms[k];
      penalties.push_back(
          standard.on_multiple(frame_.statistics.terms[j].scale / hessian.norms[k]));
      if (!std::isfinite(penalties[k].l1 + penalties[k].lp)) throw penalty_overflow(problem_, j);
      point.position.push_back(state[j].hi * hessian.norms[k]);
      point.slope.push_back((gradient[j] - level * hessian.means[k]).hi / hessian.norms[k]);
    }
    const SeparablePoint start = point;
    solver_.minimise(*hessian_, penalties, point);
    condition = solver_.condition();

    rank = frame_.basis.first_slope();
    DoubleDouble intercept_step =
        to_extended(hessian.intercept_curvature > 0 ? -level.hi / hessian.intercept_curvature : 0);
    double movement_squares = -level.hi * intercept_step.hi;
    const Vector change = hessian_->times(point.movement);
    for (Index k = 0; k < hessian.size(); ++k) {
      const Index j = hessian.terms[k];
      const bool shrank = std::abs(point.position[k]) < std::abs(start.position[k]) / 2;
      proposal.step[j] = shrank ? to_extended(point.position[k] / hessian.norms[k]) - state[j]
                                : to_extended(point.movement[k] / hessian.norms[k]);
      intercept_step -= proposal.step[j] * hessian.means[k];
      movement_squares += point.movement[k] * change[k];
      rank += point.position[k] != 0 ? 1 : 0;
    }
    if (frame_.basis.intercept()) proposal.step[0] = intercept_step;

    const double distance = std::sqrt(std::abs(movement_squares));
    Vector positions = start.position;
    Vector duals = point.slope;
    add_unsearched(gradient, distance, penalties, positions, duals);
    proposal.gap =
        duality_gap(penalties, positions, duals, distance, std::abs(pass.audit.totals.loss));
    proposal.gap_floor = 256 * kEpsilon * proposal.penalty;
    return proposal;
  }

 protected:
  /// May change the Hessian's terms, and returns true if it did.
  virtual bool widen_search(const ExtendedVector&, const ExtendedVector&) { return false; }
  /// Appends the terms that the Hessian lacks, each with a bound on its slope after the step.
  virtual void add_unsearched(const ExtendedVector&, double, std::vector<TermPenalty>&, Vector&,
                              Vector&) const {}

  const Problem& problem_;
  const Frame& frame_;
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

class WorkingSetModel final : public ProximalModel {
 public:
  WorkingSetModel(const Problem& problem, const Frame& frame, LossFunction loss, Gram kind)
      : ProximalModel(problem, frame, nullptr),
        loss_(loss),
        kind_(kind),
        varying_(varying_terms(frame)),
        searched_(problem.size()) {}

 private:
  double centred_slope(const ExtendedVector& gradient, Index j) const {
    return std::abs(gradient[j].hi - (frame_.basis.intercept()
                                          ? gradient[0].hi * frame_.statistics.terms[j].mean
                                          : 0));
  }

  bool widen_search(const ExtendedVector& gradient, const ExtendedVector& state) override {
    constexpr Index kLeastSet = 96;
    constexpr double kNearLimit = 0.8;
    const double l1 = standard_penalty(problem_, frame_).l1;
    std::vector<std::pair<double, Index>> wanted;
    Index in_use = 0;
    Index breaches = 0;
    for (const Index j : varying_) {
      const double pull =
          state[j].hi != 0 ? HUGE_VAL
                           : centred_slope(gradient, j) / (l1 * frame_.statistics.terms[j].scale);
      in_use += state[j].hi != 0 ? 1 : 0;
      // Rounding can put a copy of a term in use on either side of the limit.
      breaches += !searched_[j] && pull > 1 - 1e-6 ? 1 : 0;
      if (pull > kNearLimit) wanted.emplace_back(pull, j);
    }
    if (hessian_ && breaches == 0) return false;

    const Index rows = problem_.used_rows;
    const Index all = std::ssize(varying_);
    const Index before = hessian_ ? hessian_->size() : 0;
    const Index count = std::min(
        std::ssize(wanted), std::max({kLeastSet, 3 * in_use, before + std::min(breaches, before)}));
    std::vector<Index> terms = varying_;
    if (all > rows || (2 * count < all && 4 * breaches < 3 * all)) {
      std::ranges::nth_element(wanted, wanted.begin() + count, std::greater());
      terms.resize(count);
      for (Index k = 0; k < count; ++k) terms[k] = wanted[k].second;
      std::ranges::sort(terms);
    }
    hessian_.reset();
    hessian_ = problem_.wide() && count > std::max<Index>(4 * rows, 2000)
                   ? factored_hessian(problem_, frame_, loss_, state)
                   : partial_hessian(problem_, frame_, loss_, state, std::move(terms), kind_);
    searched_.assign(searched_.size(), false);
    for (const Index j : hessian_->terms) searched_[j] = true;
    return true;
  }

  void add_unsearched(const ExtendedVector& gradient, double distance,
                      std::vector<TermPenalty>& penalties, Vector& positions,
                      Vector& slopes) const override {
    const TermPenalty standard = standard_penalty(problem_, frame_);
    // Poisson's curvature has no bound but that of all its rows together.
    const double steepest = std::min(
        facts_of(loss_.kind).most_curvature,
        std::max(hessian_->intercept_curvature, problem_.total_weight) / problem_.least_weight);
    for (const Index j : varying_) {
      const double scale = frame_.statistics.terms[j].scale;
      const double slope = centred_slope(gradient, j) + std::sqrt(steepest) * norms[j] * distance;
      if (searched_[j] || slope <= standard.l1 * scale) continue;
      penalties.push_back(standard.on_multiple(scale));
      positions.push_back(0);
      slopes.push_back(slope);
    }
  }

  LossFunction loss_;
  Gram kind_;
  std::vector<Index> varying_;
  std::vector<bool> searched_;
};

}  // namespace

double penalty_at(const Problem& problem, const Frame& frame, const ExtendedVector& state) {
  if (!problem.penalty.active()) return 0;
  const TermPenalty standard = standard_penalty(problem, frame);
  double sum = 0;
  for (Index j = frame.basis.first_slope(); j < problem.size(); ++j) {
    if (state[j].hi != 0) sum += standard.value(state[j].hi * frame.statistics.terms[j].scale);
  }
  return sum;
}

std::unique_ptr<LocalModel> proximal_model(const Problem& problem, const Frame& frame,
                                           std::unique_ptr<SlopeHessian> hessian) {
  return std::make_unique<ProximalModel>(problem, frame, std::move(hessian));
}

bool avoids_gram(const Problem& problem) {
  if (!problem.penalty.active() || problem.size() < 400) return false;
  if (problem.penalty.sparse()) return problem.wide() || problem.design.terms.linear();
  return problem.wide() && problem.size() > 2 * problem.used_rows;
}

std::unique_ptr<LocalModel> gramless_model(const Problem& problem, const Frame& frame,
                                           LossFunction loss, const ExtendedVector& state,
                                           Gram kind) {
  if (problem.penalty.sparse())
    return std::make_unique<WorkingSetModel>(problem, frame, loss, kind);
  return proximal_model(problem, frame, factored_hessian(problem, frame, loss, state));
}

}  // namespace talweg
