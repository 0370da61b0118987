#include "core/solve/newton.hpp"

#include <utility>

#include "core/objective/loss_facts.hpp"
#include "core/solve/directions/gram_model.hpp"
#include "core/solve/directions/proximal_model.hpp"
#include "core/solve/line_search.hpp"
#include "core/solve/separation.hpp"

namespace talweg {

Newton::Newton(const Problem& problem, Optimum& optimum, double tol, double typical_loss)
    : problem_(problem),
      optimum_(optimum),
      tol_(tol),
      typical_loss_(typical_loss),
      expansion_(problem, optimum),
      cheap_hessian_(problem.size() <= 12 || problem.tiny()),
      can_run_off_(!facts_of(optimum.loss.kind).of_residual && !problem.penalty.active()) {}

double Newton::start(std::vector<double> estimated_gram) {
  estimated_ = !estimated_gram.empty() && !cheap_hessian_;
  const bool needs_model = !optimum_.model || cheap_hessian_ || expansion_.conjugate();
  pass_ = expansion_.pass_at(optimum_.state, needs_model && !estimated_);
  if (needs_model) optimum_.model.reset();
  if (estimated_) {
    expansion_.assume_gram(std::move(estimated_gram));
    expansion_.renew_model(pass_);
  }
  return pass_.audit.totals.loss + penalty_at(problem_, *optimum_.frame, optimum_.state);
}

void Newton::renew_model() {
  expansion_.renew_model(pass_);
  fresh_ = true;
  estimated_ = false;
}

/// What the objective's rounding is relative to. Poisson's terms have both signs.
double Newton::bulk() const {
  return std::abs(counted_loss()) + optimum_.penalty +
         (optimum_.loss.kind == Loss::poisson ? problem_.total_weight : 0);
}

void Newton::descend(Index last_step) {
  optimum_.status = Status::not_converged;
  if (!std::isfinite(pass_.audit.totals.loss))
    throw InputError("the loss overflows at the start; rescale the target or the offset");
  if (!optimum_.model) renew_model();
  double last_gap = HUGE_VAL;
  bool after_estimate = false;  // The last step says nothing of the present Hessian.
  for (;; ++optimum_.steps) {
    const Proposal proposal = optimum_.model->propose(pass_, optimum_.state);
    optimum_.totals = pass_.audit.totals;
    optimum_.penalty = proposal.penalty;
    optimum_.gaps.push_back(optimum_.gap = proposal.gap);
    const double contraction =
        proposal.fresh_start || !std::isfinite(last_gap) ? NAN : proposal.gap / last_gap;
    last_gap = proposal.gap;

    const double rounding = rounding_floor();
    const double floor = rounding + proposal.gap_floor;
    const bool closed =
        !estimated_ && proposal.gap <= tol_ * std::abs(counted_loss() + proposal.penalty) + floor;
    const Verdict verdict =
        judge(proposal, contraction, closed, problem_.penalty.quadratic() ? rounding : floor);
    if (verdict != Verdict::go_on) {
      optimum_.status = verdict == Verdict::converged ? Status::converged : Status::no_optimum;
      if (verdict == Verdict::no_optimum) return;
      problem_.host().add_scaled(optimum_.state.data(), to_extended(1.0), proposal.step.data(),
                                 problem_.size());
      // Only the objective is flat at the optimum, so any other metric feels this last step.
      if (!can_run_off_ && proposal.gap > 1e-22 * bulk()) optimum_.margins.clear();
      return;
    }
    if (optimum_.steps >= last_step || idle_steps_ > 2) return;
    if (!problem_.proceed(optimum_.steps)) {
      optimum_.status = Status::interrupted;
      return;
    }

    // A step that moves the margins far changes the curvature too.
    const bool far =
        proposal.gap > 0.02 * (can_run_off_ ? std::min(bulk(), problem_.total_weight) : bulk());
    const bool slow = !std::exchange(after_estimate, estimated_) &&
                      contraction > (problem_.size() > 400 ? 0.1 : 0.02) && proposal.gap > floor;
    const bool final_hessian = closed && wants_inference(problem_) && !settled_;
    if (final_hessian) expansion_.demand_full_gram();
    // A pass with a Hessian may be the GPU's, and the last must be the CPU's.
    const bool audit_due = closed && !expansion_.audited();
    if (closed) expansion_.demand_audits();
    // The nearer the optimum the true Hessian is made, the fewer steps follow it.
    const bool outgrown = estimated_ && optimum_.steps >= 1;
    const bool renew = !audit_due && (cheap_hessian_ || expansion_.conjugate() || far || slow ||
                                      outgrown || final_hessian);
    if (proposal.laboured) optimum_.needs_hessians = true;
    const double length = search_line(proposal, renew, closed);
    idle_steps_ = length == 0 ? idle_steps_ + 1 : 0;
    if (length == 0) {
      expansion_.demand_full_gram();
      optimum_.needs_hessians = true;
    }
    fresh_ = false;
    if (renew || length < 1) renew_model();
    settled_ = closed && (settled_ || (fresh_ && !expansion_.rough()));
  }
}

double Newton::rounding_floor() const {
  double reach = std::sqrt(problem_.total_weight) *
                 (optimum_.loss.kind == Loss::huber ? optimum_.loss.delta : 1);
  for (Index j = 0; j < problem_.size(); ++j)
    reach += std::abs(optimum_.state[j].hi) * optimum_.model->norms[j] *
             (expansion_.extended() ? 1e-12 : 1);
  return 64 * kEpsilon * kEpsilon *
         (reach * reach + bulk() * std::min(optimum_.model->condition, 1e12));
}

Newton::Verdict Newton::judge(const Proposal& proposal, double contraction, bool closed,
                              double floor) {
  const Frame& frame = *optimum_.frame;
  // Toward no optimum, each of Newton's steps divides the gap by about e.
  const bool creeping =
      contraction > 0.1 && fresh_ && (closed || (optimum_.steps >= 6 && optimum_.steps % 3 == 0));
  if (can_run_off_ && creeping && runs_off(proposal)) return Verdict::no_optimum;

  // The step is taken too, and leaves about the gap times the contraction. Its root is the error in
  // the coefficients.
  const double left = proposal.gap * (contraction < 1 ? contraction : 1);
  const bool polished = left <= 100 * tol_ * tol_ * (cheap_hessian_ ? 1e-6 : 1) * bulk() ||
                        proposal.gap <= floor || contraction > 0.25;
  if (!closed || !polished || !expansion_.audited() || (wants_inference(problem_) && !settled_))
    return Verdict::go_on;
  if (!can_run_off_) return Verdict::converged;
  // An optimum exists if the step moves no margin by a half.
  if (most_drift(problem_, frame, proposal.step) > 0.01 &&
      drift_along(problem_, frame, proposal.step).helpful > (fresh_ ? 0.25 : 1e-4))
    return Verdict::go_on;
  return lost_rank() ? Verdict::no_optimum : Verdict::converged;
}

bool Newton::runs_off(const Proposal& proposal) {
  const Drift whole = drift_along(problem_, *optimum_.frame, optimum_.state);
  if (whole.harmful == 0 && whole.helpful > 0) return true;
  // A far outlier makes the first steps look the same, until its own loss is spent.
  const Drift step = drift_along(problem_, *optimum_.frame, proposal.step);
  return step.helpful >= 0.5 && step.harmful <= (optimum_.steps < 70 ? 1e-14 : 1e-9) * step.helpful;
}

/// A direction with no curvature left, though the terms are independent, has already run off.
bool Newton::lost_rank() const {
  if (!expansion_.extended() || optimum_.model->rank == problem_.size()) return false;
  return optimum_.model->rank < extended_gram_model(problem_, *optimum_.frame,
                                                    problem_.extended_gram(optimum_.frame->basis))
                                    ->rank;
}

double Newton::search_line(const Proposal& proposal, bool curvature, bool closed) {
  const Frame& frame = *optimum_.frame;
  HostBackend& host = problem_.host();
  const ExtendedVector from = optimum_.state;
  const ExtendedVector direction = frame.coordinates.weights(proposal.step);
  const auto move_to = [&](double length) {
    optimum_.state = from;
    host.add_scaled(optimum_.state.data(), to_extended(length), proposal.step.data(),
                    problem_.size());
  };
  move_to(1);
  // The penalty is convex, so its chord bounds it, and the chord is smooth.
  const double penalty_change = penalty_at(problem_, frame, optimum_.state) - proposal.penalty;
  const auto derivative = [&] {
    return host.dot(pass_.audit.gradient.data(), direction.data(), problem_.size()).hi +
           penalty_change;
  };
  const double first = derivative();
  const double loss = pass_.audit.totals.loss;
  const double rounding = 1e-12 * (bulk() + loss - counted_loss());
  return find_step_length(first, [&](double length) {
    move_to(length);
    pass_ = expansion_.pass_at(optimum_.state, curvature && length == 1);
    const double rise = pass_.audit.totals.loss - loss + length * penalty_change;
    const double here = derivative();
    // Where rounding hides the fall, the derivative still shows an overshoot.
    return LinePoint{here, rise <= 1e-4 * length * first - rounding ||
                               (rise <= rounding && (closed || here <= -0.8 * first))};
  });
}

}  // namespace talweg
