// Only the rows near a quantile fit decide it: the others count by their side alone (Portnoy and
// Koenker, 1997). With many rows, the ordinary loop therefore minimises the loss with a rounded
// corner, and the interior-point method solves exactly for the rows near that fit. A last pass
// shows that no other row has changed sides.

#include "core/solve/quantile/quantile.hpp"

#include "core/base/across_ranks.hpp"
#include "core/base/percentile.hpp"
#include "core/dataset/backends.hpp"
#include "core/solve/descent.hpp"
#include "core/solve/feasible_start.hpp"
#include "core/solve/quantile/interior_point.hpp"
#include "talweg/backend/host_maths.hpp"

namespace talweg {
namespace {

/// What a fit's description asks of its solver, at an optimum from which there is no step.
class FinishedSolver final : public DirectionSolver {
 public:
  Step solve(const Iterate& iterate) override {
    return {ExtendedVector(iterate.coefficients.size())};
  }
};

class QuantileFit {
 public:
  QuantileFit(Optimum& optimum, Index max_steps)
      : optimum_(optimum),
        objective_(*optimum.objective),
        problem_(objective_.problem),
        max_steps_(max_steps),
        cpu_(open_cpu(problem_.options.threads), nullptr, OnFault::fail),
        screen_(objective_, cpu_) {
    optimum_.solver = std::make_shared<FinishedSolver>();
    make_feasible(objective_, optimum_.coefficients);
  }

  void run() {
    const ExtendedVector start = optimum_.coefficients;
    const bool solved = solve_near_rows();
    if (optimum_.status == Status::interrupted) {
      finish({Status::interrupted, optimum_.coefficients}, screen_.check(optimum_.coefficients));
    } else if (!solved) {
      const InteriorAnswer answer = solve(screen_.all(), start, Goal::exact);
      optimum_.solver->undetermined = answer.undetermined;
      finish(answer, screen_.check(answer.coefficients));
    }
    Executor& executor = problem_.data.executor();
    executor.count_passes(executor.cpu(), problem_.data.share() * cpu_.passes().cpu);
  }

 private:
  InteriorAnswer solve(const HeldPart& part, const ExtendedVector& start, Goal goal) {
    InteriorAnswer answer =
        minimise_pinball(objective_, part, cpu_, start, goal, max_steps_ - optimum_.steps);
    optimum_.gaps.resize(optimum_.steps, NAN);
    for (const double gap : answer.gaps)
      optimum_.gaps.push_back(goal == Goal::exact ? gap * objective_.basis.target_scale : NAN);
    optimum_.steps += answer.steps;
    return answer;
  }

  /// Sums go back to the units of the other losses', which grow with the square of the target's.
  void finish(const InteriorAnswer& answer, RowScreen::Loss loss) {
    const double scale = objective_.basis.target_scale;
    optimum_.status = answer.status;
    optimum_.plan = answer.plan;
    optimum_.plan.interior_point = true;
    optimum_.coefficients = optimum_.iterate.coefficients = answer.coefficients;
    optimum_.iterate.in_basis = objective_.coordinates.in_basis(answer.coefficients);
    optimum_.iterate.sums.totals.loss = loss.total * scale;
    optimum_.penalty = objective_.penalty_at(answer.coefficients);
    optimum_.gap =
        answer.status == Status::converged ? (answer.gaps.back() + loss.crossed) * scale : HUGE_VAL;
  }

  /// The sizes of a sample's residuals, in order, at its own fit, which becomes the start.
  Vector start_at_sample(Index count) {
    const HeldPart sample = screen_.sample(count);
    const InteriorAnswer answer = solve(sample, optimum_.coefficients, Goal::rough);
    optimum_.status = answer.status;
    if (answer.status != Status::converged) return {};
    optimum_.coefficients = answer.coefficients;
    Vector sizes;
    for_each_margin(sample.design, cpu_.cpu(),
                    {objective_.basis, objective_.coordinates.in_basis(answer.coefficients), {}},
                    [&](const RowBlock&, Index, const Vector& margins) {
                      for (const double margin : margins) sizes.push_back(std::abs(margin));
                    });
    sizes = joined(sample.design.ranks(), std::move(sizes));
    std::ranges::sort(sizes);
    return sizes;
  }

  /// With the corner rounded over ±δ. Its slopes are duals that balance, and that are at their
  /// limits beyond δ, so that the rows within δ are enough to give the problem an optimum.
  bool descend_rounded(double delta, double spread) {
    constexpr Index kMaxSteps = 30;
    FitOptions options = problem_.options;
    options.tol = 1e-4;
    Problem rounded(problem_.design, options, problem_.data);
    rounded.penalty = problem_.penalty;
    rounded.penalty.lambda *= 2 * delta / objective_.basis.target_scale;
    Optimum part{.objective = std::make_shared<Objective>(rounded, objective_),
                 .plan = make_plan(rounded),
                 .iterate = {optimum_.coefficients}};
    part.objective->loss.delta = delta;
    part.objective->target_spread = spread;
    descend(part, std::min(kMaxSteps, max_steps_ - optimum_.steps));
    optimum_.steps += part.steps;
    optimum_.status = part.status;
    optimum_.coefficients = part.coefficients;
    optimum_.solver->undetermined = part.solver->undetermined;
    return part.status == Status::converged;
  }

  /// Returns false if it is all the rows that must be held.
  bool solve_near_rows() {
    constexpr double kMaxShare = 0.2;
    constexpr int kMaxRounds = 3;
    const Index count = quantile_band(problem_);
    if (count == 0) return false;
    const Vector sizes = start_at_sample(count);
    if (sizes.empty()) return false;
    const ExtendedVector of_sample = optimum_.coefficients;
    const double spread = percentile(sizes, 0.5);
    for (Index band = count; optimum_.status != Status::interrupted; band *= 4) {
      const double share = static_cast<double>(band) / static_cast<double>(problem_.used_rows);
      if (share > kMaxShare) break;
      // Where many rows tie with the fit, the first of these says nothing of the others.
      const double delta = std::max(percentile(sizes, share), share * percentile(sizes, 0.75));
      if (!(delta > 1e-12)) return false;
      if (!descend_rounded(delta, std::max(spread, delta))) continue;
      const ExtendedVector start = optimum_.coefficients;
      for (int round = 0; round < kMaxRounds; ++round) {
        const HeldPart near = screen_.near(start, 1.25 * delta, of_sample);
        if (near.design.row_count() == 0) break;
        const InteriorAnswer answer = solve(near, start, Goal::exact);
        optimum_.status = answer.status;
        if (answer.status != Status::converged) break;
        const RowScreen::Loss loss = screen_.check(answer.coefficients);
        finish(answer, loss);
        if (loss.crossed == 0) return true;
        optimum_.coefficients = start;
      }
    }
    return false;
  }

  Optimum& optimum_;
  const Objective& objective_;
  const Problem& problem_;
  Index max_steps_;
  Executor cpu_;
  RowScreen screen_;
};

}  // namespace

void descend_to_quantile(Optimum& optimum, Index max_steps) {
  QuantileFit(optimum, max_steps).run();
}

ExtendedVector quantile_gradient(const Optimum& optimum) {
  const Objective& objective = *optimum.objective;
  LossFunction loss = objective.loss;
  loss.delta = 1e-6 * optimum.iterate.sums.totals.loss / objective.basis.target_scale /
               objective.problem.total_weight;
  ExtendedVector gradient(objective.size());
  if (!(loss.delta > 0)) return gradient;
  add_scaled(
      gradient, objective.basis.target_scale / (2 * loss.delta),
      objective.problem.data.evaluate({objective.basis, optimum.iterate.in_basis, loss}).gradient);
  return gradient;
}

}  // namespace talweg
