#include "core/solve/batch_descent.hpp"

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
};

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
  add_scaled(iterate.coefficients, 1, step.change);
  optimum.coefficients = iterate.coefficients;
  // The next step must correct the very coefficients that the pass sees.
  if (optimum.objective->coordinates.trivial())
    iterate.coefficients = to_extended(to_double(iterate.coefficients));
  ++optimum.steps;
  if (arrived) optimum.status = Status::converged;
  return arrived;
}

/// The totals only give tolerances their scale, unless they are squared loss's own answer.
void step_together(const Problem& whole, std::span<Stepping> stepping, bool first) {
  const Objective& shared = *stepping.front().member->optimum.objective;
  const Index size = shared.size();
  std::vector<BatchFit> fits;
  std::vector<double> coefficients;
  for (const Stepping& each : stepping) {
    Optimum& optimum = each.member->optimum;
    Iterate& iterate = optimum.iterate;
    iterate.in_basis = optimum.objective->coordinates.in_basis(iterate.coefficients);
    fits.push_back(each.member->fit);
    coefficients.append_range(to_double(iterate.in_basis));
  }
  if (std::ranges::count(coefficients, 0.0) == std::ssize(coefficients)) coefficients.clear();
  const bool with_totals = first || whole.family.quadratic;
  const Batch batch{shared.basis, shared.loss, fits, coefficients, with_totals};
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
  // Each step is at most half the last, so this ends.
  for (bool first = true; !stepping.empty(); first = false) {
    step_together(whole, stepping, first);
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
