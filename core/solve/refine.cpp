#include <algorithm>
#include <cmath>

#include "core/solve/optimum.hpp"

namespace talweg {
namespace {

double length(const ExtendedVector& vector, const std::vector<double>& norms) {
  double squares = 0;
  for (std::size_t j = 0; j < vector.size(); ++j) {
    const double part = vector[j].hi * norms[j];
    squares += part * part;
  }
  return std::sqrt(squares);
}

/// Double-double passes are taken when they are cheap, or when float64 ones would leave the
/// weights with fewer than about 13 digits. Rounding errors build up in a block, and average out
/// over the rows.
Arithmetic arithmetic_for(const Problem& problem, double condition) {
  const double error =
      kEpsilon *
      (std::sqrt(condition) + 16 * condition / std::sqrt(static_cast<double>(problem.used_rows)));
  return problem.tiny() || error > 2e-13 ? Arithmetic::double_double : Arithmetic::float64;
}

Pass take_pass(const Problem& problem, Optimum& optimum) {
  if (optimum.arithmetic == Arithmetic::float64) {
    for (DoubleDouble& entry : optimum.state) entry.lo = 0;
  }
  Pass pass;
  if (optimum.model->wants_residuals()) pass.residuals.resize(problem.rows().columns.rows);
  pass.audit =
      problem.audit(optimum.frame->basis, {}, optimum.frame->coordinates.weights(optimum.state),
                    optimum.arithmetic, pass.residuals);
  return pass;
}

/// What rounding alone leaves, at the optimum's state and in its arithmetic.
struct Floors {
  double step;
  double loss;
  double gap;
};

Floors rounding_floors(const Optimum& optimum) {
  const bool extended = optimum.arithmetic == Arithmetic::double_double;
  const double epsilon = extended ? kExtendedEpsilon : kEpsilon;
  const double condition = optimum.model->condition;
  const double reach =
      length(optimum.state, optimum.model->norms) + std::sqrt(optimum.totals.target_squares);
  const double loss = 64 * epsilon * epsilon * reach * reach;
  // The last contraction foretells the next less well as the condition grows.
  const double root = std::sqrt(condition);
  const double digits = std::min({32 * kEpsilon * root, 4e-14, 4e-13 / root});
  // Ten digits beyond float64 survive the change to the terms as written.
  return {reach * (extended ? 1e-26 : digits), loss,
          loss + 64 * epsilon * epsilon * condition * (optimum.totals.loss + optimum.penalty)};
}

}  // namespace

void refine(const Problem& problem, Optimum& optimum, std::optional<Pass> first,
            std::optional<Index> most_steps) {
  constexpr Index kStepsWithoutProgress = 60;
  const Index last_step = most_steps.value_or(kStepsWithoutProgress);
  const HostBackend& host = problem.host();
  optimum.arithmetic = arithmetic_for(problem, optimum.model->condition);
  optimum.status = Status::not_converged;
  optimum.steps = 0;
  optimum.gaps.clear();
  double last_length = 0;  // Zero when there is no like step to compare with.

  for (;; ++optimum.steps) {
    const bool audited = !first || last_step == 0;
    const Pass pass = audited ? take_pass(problem, optimum) : std::move(*first);
    first.reset();
    const Proposal proposal = optimum.model->propose(pass, optimum.state);
    optimum.totals = pass.audit.totals;
    optimum.penalty = proposal.penalty;
    optimum.gaps.push_back(optimum.gap = proposal.gap);
    if (proposal.fresh_start) last_length = 0;
    const double objective = optimum.totals.loss + optimum.penalty;
    if (!std::isfinite(objective) || std::isnan(optimum.gap)) return;

    const double step_length = length(proposal.step, optimum.model->norms);
    const double contraction = last_length > 0 ? step_length / last_length : 0;
    const Floors floors = rounding_floors(optimum);
    const bool rough = optimum.arithmetic == Arithmetic::float64;
    const bool closed =
        audited && optimum.gap <= problem.options.tol * objective + floors.gap + proposal.gap_floor;
    // The error left after this step is about its length times the contraction.
    const bool polished =
        step_length * (last_length > 0 ? contraction : 1) <= floors.step || contraction > 0.25;
    // Standard errors need the residuals' own digits, which a near-perfect fit cancels.
    const bool blurred =
        audited && rough && wants_inference(problem) && optimum.totals.loss < 1e14 * floors.loss;
    const bool stalled = !closed && contraction > 0.5;
    const bool capped = optimum.steps == last_step;

    if (closed && (capped || (polished && !blurred))) {
      optimum.status = Status::converged;
      if (!rough && optimum.totals.loss <= floors.loss)
        optimum.totals.loss = optimum.totals.absolute = 0;
    } else if (capped || (stalled && !rough)) {
      return;
    } else if (audited && !problem.proceed(optimum.steps)) {
      optimum.status = Status::interrupted;
      return;
    }
    if (capped) return;
    host.add_scaled(optimum.state.data(), to_extended(1.0), proposal.step.data(), problem.size());
    last_length = step_length;
    if (optimum.status == Status::converged) {
      ++optimum.steps;
      return;
    }
    // A proximal model learns its condition as it goes.
    if (rough && (stalled || blurred ||
                  arithmetic_for(problem, optimum.model->condition) != Arithmetic::float64)) {
      optimum.arithmetic = Arithmetic::double_double;
      last_length = 0;
    }
  }
}

}  // namespace talweg
