// Newton's method, for every loss and penalty, on either backend. Squared loss is the case whose
// Hessian never changes, so that its steps are iterative refinement.

#include "core/solve/descent.hpp"
#include <utility>

#include "core/base/memory.hpp"
#include "core/objective/survey.hpp"
#include "core/solve/feasible_start.hpp"
#include "core/solve/line_search.hpp"
#include "core/solve/separation.hpp"
#include "core/solve/stop_test.hpp"
#include "talweg/backend/host_maths.hpp"

namespace talweg {
namespace {

constexpr int kMaxIdleSteps = 30;

/// What becomes of the Hessian.
enum class Upkeep { keep, renew, raise };

class Descent {
 public:
  Descent(Optimum& optimum, Index max_steps, bool sampled_hessian)
      : optimum_(optimum),
        objective_(*optimum.objective),
        problem_(objective_.problem),
        plan_(optimum.plan),
        iterate_(optimum.iterate),
        quadratic_(problem_.family.quadratic),
        max_steps_(max_steps),
        hessian_(sampled_hessian ? Age::sampled : Age::stale) {}

  Status run() {
    start();
    for (;;) {
      // δ minimises the quadratic model of the loss, plus the penalty.
      const Step step = find_direction();
      const Convergence convergence = measure(step);
      if (step.slow && !problem_.proceed(optimum_.steps)) return Status::interrupted;
      if (const std::optional<Status> status = stop(step, convergence)) return *status;

      const Upkeep upkeep = choose_upkeep(step, convergence);
      // β ← β + t δ, with the rows evaluated there.
      const bool moved = upkeep != Upkeep::raise && search_line(step, convergence, upkeep);
      if (!moved && !recover(upkeep)) return Status::not_converged;
    }
  }

 private:
  enum class Age { sampled, stale, fresh };

  void start() {
    if (!quadratic_ && plan_.max_gap_ratio == 0) optimum_.solver.reset();
    if (make_feasible(objective_, iterate_.coefficients) || iterate_.sums.gradient.empty())
      move_to(iterate_.coefficients, !optimum_.solver);
    if (!std::isfinite(iterate_.sums.totals.loss) && !quadratic_)
      throw InputError("the loss overflows at the start; rescale the target or the offset");
  }

  void move_to(ExtendedVector coefficients, bool with_hessian) {
    const Curvature curvature = with_hessian ? plan_.curvature() : Curvature{};
    if (curvature.order == SecondOrder::gram) require_gram_memory(objective_.size());
    iterate_.sums = {};
    iterate_ = evaluate(objective_, std::move(coefficients), plan_, curvature);
  }

  Step find_direction() {
    while (!optimum_.solver) {
      // The dual solver's own variables must have made the coefficients.
      const auto used = [](DoubleDouble coefficient) { return coefficient.hi != 0; };
      if (plan_.direction == Direction::dual && std::ranges::any_of(iterate_.coefficients, used))
        move_to(ExtendedVector(objective_.size()), false);
      if (plan_.curvature().order == SecondOrder::gram && !iterate_.sums.has_gram()) {
        move_to(iterate_.coefficients, true);
        hessian_ = Age::fresh;
      }
      if (quadratic_ && !objective_.accurate && !iterate_.sums.extended_gram.empty())
        describe_terms(objective_, iterate_.sums, Arithmetic::double_double);
      if (hessian_ != Age::sampled) hessian_ = Age::fresh;
      optimum_.solver = make_solver(objective_, plan_, iterate_);
      if (!optimum_.solver && !raise_hessian(problem_, plan_))
        throw std::logic_error("the surest Hessian gave no direction");
    }
    return optimum_.solver->solve(iterate_);
  }

  Convergence measure(const Step& step) {
    optimum_.coefficients = iterate_.coefficients;
    optimum_.penalty = objective_.penalty_at(iterate_.coefficients);
    optimum_.gap = step.gap;
    optimum_.gaps.resize(optimum_.steps);
    optimum_.gaps.push_back(step.gap);
    // A proximal solver learns its condition as it goes.
    if (quadratic_) raise_gradient(gradient_arithmetic(problem_, optimum_.solver->condition));
    Convergence convergence = stop_test_.measure(optimum_, step);
    convergence.closed =
        convergence.closed && hessian_ != Age::sampled && iterate_.arithmetic >= plan_.gradient;
    final_hessian_ = convergence.closed && final_hessian_;
    return convergence;
  }

  std::optional<Status> stop(const Step& step, const Convergence& convergence) {
    const bool can_separate = problem_.can_separate();
    const bool fresh = hessian_ == Age::fresh;
    if (can_separate && fresh && shows_separation(optimum_, step, convergence))
      return Status::no_optimum;

    const bool capped = optimum_.steps >= max_steps_;
    // Only with a true Hessian does slow progress mean that rounding has the last word.
    const bool polished = convergence.polished ||
                          (convergence.stagnant && (quadratic_ || fresh || convergence.at_floor));
    if (convergence.closed && (polished || (capped && quadratic_)) &&
        (capped || !inference_lacks_digits(convergence)) &&
        (!can_separate || proves_optimum(optimum_, step, fresh))) {
      if (can_separate && has_lost_rank(optimum_)) return Status::no_optimum;
      if (convergence.exact_fit) iterate_.sums.totals.loss = iterate_.sums.totals.absolute = 0;
      if (capped) return Status::converged;
      add_scaled(optimum_.coefficients, 1, step.change);
      ++optimum_.steps;
      return Status::converged;
    }
    if (capped) return Status::not_converged;
    if (!problem_.proceed(optimum_.steps)) return Status::interrupted;
    return std::nullopt;
  }

  /// Standard errors need squared loss's own digits, and a canonical one's Hessian at the optimum.
  bool inference_lacks_digits(const Convergence& convergence) const {
    return problem_.wants_inference() &&
           (quadratic_ ? convergence.loss_cancels
                       : problem_.family.canonical &&
                             plan_.direction != Direction::conjugate_gradients && !final_hessian_);
  }

  /// The policy: keep what works, renew a Hessian that has aged, and raise the precision where
  /// progress stalls.
  Upkeep choose_upkeep(const Step& step, const Convergence& convergence) {
    if (!convergence.finite) return Upkeep::raise;
    // A Hessian of levels is long kept, so a closed gap may still be far from the optimum.
    const bool early = !quadratic_ && plan_.direction == Direction::elimination &&
                       !convergence.polished && !convergence.stagnant &&
                       step.gap * convergence.gap_ratio > 1e-20 * iterate_.sums.totals.loss;
    const bool for_inference = convergence.closed && !early && inference_lacks_digits(convergence);
    if (quadratic_) {
      const bool raised = (convergence.stalled || for_inference) &&
                          problem_.sufficient == nullptr &&
                          raise_gradient(Arithmetic::double_double);
      return step.slow || (convergence.stalled && !raised && iterate_.arithmetic >= plan_.gradient)
                 ? Upkeep::raise
                 : Upkeep::keep;
    }
    const bool wandering = idle_steps_ > kMaxIdleSteps && plan_.hessian < Arithmetic::double_double;
    if (step.slow || wandering || (convergence.stalled && hessian_ == Age::fresh))
      return Upkeep::raise;
    if (for_inference) {
      plan_.hessian = std::max(plan_.hessian, Arithmetic::float64);
      final_hessian_ = true;
    }
    // A step from a sample's Hessian says nothing of the present one. The nearer the optimum the
    // true one is made, the fewer steps follow it.
    const bool slow = !std::exchange(stepped_by_sample_, hessian_ == Age::sampled) &&
                      convergence.gap_ratio > plan_.max_gap_ratio && !convergence.at_floor;
    const bool outgrown = hessian_ == Age::sampled && optimum_.steps >= 1;
    return plan_.max_gap_ratio == 0 || convergence.far || slow || outgrown || for_inference ||
                   convergence.stagnant
               ? Upkeep::renew
               : Upkeep::keep;
  }

  /// Returns true if that was a change.
  bool raise_gradient(Arithmetic arithmetic) {
    if (arithmetic <= plan_.gradient) return false;
    plan_.gradient = arithmetic;
    if (optimum_.steps > 0) stop_test_.forget_next();
    return true;
  }

  /// After no step was taken. Returns false if nothing is left to try.
  bool recover(Upkeep upkeep) {
    const bool renewal_may_help = upkeep != Upkeep::raise && hessian_ != Age::fresh;
    if (!renewal_may_help && !raise_hessian(problem_, plan_)) return false;
    hessian_ = Age::stale;
    idle_steps_ = 0;
    optimum_.solver.reset();
    stop_test_ = {};
    move_to(iterate_.coefficients, true);
    return true;
  }

  /// Armijo's rule. Returns false if no part of the step would do.
  bool search_line(const Step& step, const Convergence& convergence, Upkeep upkeep) {
    const ExtendedVector from = iterate_.coefficients;
    const auto along = [&](double length) {
      ExtendedVector coefficients = from;
      add_scaled(coefficients, length, step.change);
      return coefficients;
    };
    double length = 1;
    if (quadratic_) {  // The model is exact.
      move_to(along(1), false);
    } else {
      // The penalty is convex, so its chord bounds it, and the chord is smooth.
      const double chord = objective_.penalty_at(along(1)) - optimum_.penalty;
      const ExtendedVector direction = objective_.coordinates.in_basis(step.change);
      const auto derivative = [&] { return dot(iterate_.sums.gradient, direction).hi + chord; };
      const double first = derivative();
      const double loss = iterate_.sums.totals.loss;
      length = find_step_length(first, [&](double trial) {
        move_to(along(trial), upkeep == Upkeep::renew && trial == 1);
        const double rise = iterate_.sums.totals.loss - loss + trial * chord;
        const double here = derivative();
        // Where rounding hides the fall, the derivative still shows an overshoot.
        return LinePoint{here, rise <= 1e-4 * trial * first - convergence.loss_rounding ||
                                   (rise <= convergence.loss_rounding &&
                                    (convergence.closed || here <= -0.8 * first ||
                                     std::abs(first) < step.gap_floor))};
      });
      const double fall = loss - iterate_.sums.totals.loss - length * chord;
      idle_steps_ = convergence.closed || fall > convergence.loss_rounding ? 0 : idle_steps_ + 1;
    }
    if (length == 0) return false;
    ++optimum_.steps;
    if (upkeep == Upkeep::renew || length < 1) optimum_.solver.reset();
    if (hessian_ == Age::fresh || !optimum_.solver) hessian_ = Age::stale;
    return true;
  }

  Optimum& optimum_;
  Objective& objective_;
  const Problem& problem_;
  Plan& plan_;
  Iterate& iterate_;
  bool quadratic_;
  Index max_steps_;
  StopTest stop_test_;
  Age hessian_;
  int idle_steps_ = 0;  ///< The latest ones that left the gap open and the objective as it was.
  bool stepped_by_sample_ = false;
  bool final_hessian_ = false;  ///< It was made in full, and since the gap closed.
};

}  // namespace

Iterate evaluate(const Objective& objective, ExtendedVector coefficients, const Plan& plan,
                 Curvature curvature) {
  Iterate iterate{.coefficients = std::move(coefficients),
                  .arithmetic = std::max(plan.gradient, plan.hessian)};
  // The next step must correct the very coefficients that the pass sees.
  if (iterate.arithmetic == Arithmetic::float64 && objective.coordinates.trivial()) {
    for (DoubleDouble& coefficient : iterate.coefficients) coefficient.lo = 0;
  }
  iterate.in_basis = objective.coordinates.in_basis(iterate.coefficients);
  iterate.sums = objective.problem.evaluate(iterate.point(objective), curvature);
  return iterate;
}

void factorise_information(Optimum& optimum) {
  Objective& objective = *optimum.objective;
  objective.loss.expected = true;
  Plan plan = optimum.plan;
  if (!objective.problem.skips_gram()) plan.direction = Direction::cholesky;
  plan.hessian = std::max(plan.hessian, Arithmetic::float64);
  do {
    optimum.iterate = evaluate(objective, optimum.coefficients, plan, plan.curvature());
    optimum.solver = make_solver(objective, plan, optimum.iterate);
  } while (!optimum.solver && raise_hessian(objective.problem, plan));
  optimum.plan.hessian = plan.hessian;
}

void descend(Optimum& optimum, Index max_steps, bool sampled_hessian) {
  optimum.status = Descent(optimum, max_steps, sampled_hessian).run();
}

}  // namespace talweg
