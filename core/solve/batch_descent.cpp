#include "core/solve/batch_descent.hpp"

#include <utility>

#include "core/base/threads.hpp"
#include "core/solve/stop_test.hpp"
#include "talweg/backend/host_maths.hpp"

namespace talweg {
namespace {

struct Stepping {
  Member* member;
  StopTest stop_test;
  bool sampled;
  bool left = false;
  double last_length = HUGE_VAL;  ///< Of a float32 step.
};

void add_step(Optimum& optimum, const ExtendedVector& change) {
  ExtendedVector& coefficients = optimum.iterate.coefficients;
  add_scaled(coefficients, 1, change);
  optimum.coefficients = coefficients;
  // The next step must correct the very coefficients that the pass sees.
  if (optimum.objective->coordinates.trivial()) coefficients = to_extended(to_double(coefficients));
}

/// Returns true if the member leaves the batch.
bool take_step(Optimum& optimum, StopTest& stop_test) {
  Iterate& iterate = optimum.iterate;
  const Step step = optimum.solver->solve(iterate);
  optimum.penalty = optimum.objective->penalty_at(iterate.coefficients);
  optimum.gap = step.gap;
  const Convergence convergence = stop_test.measure(optimum, step);
  if (!convergence.finite) return true;
  const bool arrived = convergence.closed &&
                       (convergence.polished || (convergence.stagnant && convergence.at_floor));
  if (convergence.stagnant && !arrived) return true;
  add_step(optimum, step.change);
  ++optimum.steps;
  if (arrived) optimum.status = Status::converged;
  return arrived;
}

/// The members' fits and coefficients, for one pass.
class Together {
 public:
  explicit Together(std::span<const Stepping> stepping)
      : shared_(*stepping.front().member->optimum.objective) {
    for (const Stepping& each : stepping) {
      Optimum& optimum = each.member->optimum;
      Iterate& iterate = optimum.iterate;
      iterate.in_basis = optimum.objective->coordinates.in_basis(iterate.coefficients);
      fits_.push_back(each.member->fit);
      coefficients_.append_range(to_double(iterate.in_basis));
    }
    if (std::ranges::count(coefficients_, 0.0) == std::ssize(coefficients_)) coefficients_.clear();
  }

  Batch batch(bool with_totals) const {
    return {shared_.basis, shared_.loss, fits_, coefficients_, with_totals};
  }

 private:
  const Objective& shared_;
  std::vector<BatchFit> fits_;
  std::vector<double> coefficients_;
};

/// Takes steps from float32 gradients, for as long as they gain digits. No member ends on one.
void steer(const Problem& whole, std::vector<Stepping> stepping) {
  constexpr double kFloat32Digits = 1e-6;
  while (!stepping.empty()) {
    const Together together(stepping);
    Batch batch = together.batch(false);
    batch.steers = true;
    const Index size = batch.basis.size();
    const BatchSums sums = whole.data.evaluate_batch(batch);
    for_each_index(batch.size(), whole.threads(), [&](Index k) {
      Stepping& each = stepping[k];
      Optimum& optimum = each.member->optimum;
      Iterate& iterate = optimum.iterate;
      iterate.sums.gradient = to_extended(std::span(sums.gradients).subspan(k * size, size));
      each.left = !std::ranges::all_of(iterate.sums.gradient,
                                       [](DoubleDouble entry) { return std::isfinite(entry.hi); });
      if (each.left) return;
      const ExtendedVector change = optimum.solver->solve(iterate).change;
      const double length = length_of(change, optimum.solver->norms);
      const double contraction = length / std::exchange(each.last_length, length);
      each.left = !(contraction < 0.5);
      if (each.left) return;
      add_step(optimum, change);
      const double next = contraction > 0 ? length * contraction : length;
      each.left = next <= kFloat32Digits * length_of(iterate.coefficients, optimum.solver->norms);
    });
    std::erase_if(stepping, [](const Stepping& each) { return each.left; });
  }
}

/// The totals only give tolerances their scale, so any that are near will do, unless they are
/// squared loss's own answer.
void step_together(const Problem& whole, std::span<Stepping> stepping) {
  const bool with_totals =
      whole.family.quadratic || std::ranges::any_of(stepping, [](const Stepping& each) {
        return each.member->optimum.iterate.sums.totals.weight == 0;
      });
  const Together together(stepping);
  const Batch batch = together.batch(with_totals);
  const Index size = batch.basis.size();
  const BatchSums sums = whole.data.evaluate_batch(batch);
  for_each_index(batch.size(), whole.threads(), [&](Index k) {
    Optimum& optimum = stepping[k].member->optimum;
    optimum.iterate.sums.gradient = to_extended(std::span(sums.gradients).subspan(k * size, size));
    if (with_totals) optimum.iterate.sums.totals = sums.totals[k];
    stepping[k].left = take_step(optimum, stepping[k].stop_test);
  });
  for (Index k = 0; k < batch.size(); ++k) {
    if (stepping[k].left && stepping[k].sampled) whole.data.spot_check(batch, sums, k);
  }
}

}  // namespace

bool descend_together(const Problem& whole, std::span<Member> members, Index all_fits) {
  std::vector<Stepping> stepping;
  for (Member& member : members) {
    if (member.optimum.solver && member.optimum.status != Status::converged)
      stepping.push_back({&member, {}, whole.data.verifier().samples_next(all_fits)});
  }
  // Targets have their own Hessian, so that float32 would save no step.
  if (whole.data.slow_float64() && !stepping.empty() &&
      stepping.front().member->fit.target == kNone)
    steer(whole, stepping);
  // Each step is at most half the last, so this ends.
  while (!stepping.empty()) {
    step_together(whole, stepping);
    std::erase_if(stepping, [](const Stepping& each) { return each.left; });
    if (!whole.proceed(0)) return false;
  }
  return true;
}

Index batch_size(const Problem& whole, bool own_hessians) {
  constexpr double kMaxEntries = 1e6;
  constexpr Index kMinSize = 24;  // Fewer make poor products.
  const auto size = static_cast<double>(whole.size());
  const double in_a_pass = whole.data.on_gpu() ? 2e11 : 5e9;
  const double by_time = in_a_pass / (static_cast<double>(whole.rows) * (size + 20));
  const double by_memory =
      own_hessians ? 8 * kMaxEntries / (size * (size + 20)) : kMaxEntries / (size + 20);
  return std::max(kMinSize, static_cast<Index>(std::min(by_time, by_memory)));
}

}  // namespace talweg
