#include "core/batch/targets.hpp"

#include <map>

#include "core/base/threads.hpp"
#include "core/batch/member_designs.hpp"
#include "core/batch/set_builder.hpp"
#include "core/dataset/device_rows.hpp"
#include "core/formula/recoding.hpp"
#include "core/objective/survey.hpp"
#include "core/solve/answer.hpp"
#include "core/solve/batch_descent.hpp"

namespace talweg {
namespace {

/// Targets with one penalty, which share the first target's basis and Hessian.
class TargetBatch {
 public:
  TargetBatch(const Problem& whole, const Penalty& penalty, const Vector& gram, SetBuilder& set)
      : problem_(whole), gram_(gram), set_(set) {
    problem_.penalty.set_strength(penalty);
    lead_ = find_optimum(
        problem_, std::nullopt, {},
        Plan{problem_.penalty.quadratic() ? Direction::cholesky : Direction::proximal});
    if (lead_.status != Status::converged) return;
    describe_optimum(lead_, lead_fit_);
    problem_.data.verifier().end_fit(true);
    objective_ = std::make_shared<Objective>(problem_, *lead_.objective);
    objective_->basis.target_shift = 0;
  }

  /// False if float64 passes would leave too few digits.
  bool accurate() const {
    return objective_ && (problem_.penalty.quadratic() || lead_.solver->undetermined.empty()) &&
           gradient_arithmetic(problem_, lead_.solver->condition) == Arithmetic::float64 &&
           (!problem_.wants_inference() || keeps_digits(lead_.iterate.sums.totals));
  }

  /// Returns how many it fitted.
  Index fit(std::span<const BatchFit> targets) {
    std::vector<Member> members(targets.size());
    for_each_index(std::ssize(targets), problem_.threads(), [&](Index k) {
      Optimum& optimum =
          (members[k] = {targets[k], {objective_, {lead_.plan.direction}, lead_.solver}}).optimum;
      optimum.iterate.coefficients.resize(problem_.size());
      if (problem_.penalty.quadratic()) return;
      optimum.iterate.sums.gram = gram_;
      optimum.solver = make_solver(*objective_, optimum.plan, optimum.iterate);
    });
    descend_together(problem_, members, set_.models.size());
    return std::ranges::count_if(members, [&](const Member& member) { return record(member); });
  }

  const Basis& basis() const { return objective_->basis; }

 private:
  /// The loss of a nearly perfect fit has too few for standard errors.
  static bool keeps_digits(const RowTotals& totals) {
    return totals.loss > 1e-12 * totals.target_squares;
  }

  bool record(const Member& member) {
    const Optimum& optimum = member.optimum;
    const RowTotals& totals = optimum.iterate.sums.totals;
    if (optimum.status != Status::converged ||
        !(totals.target_squares > 1e-150 && totals.target_squares < 1e150) ||
        gradient_arithmetic(problem_, optimum.solver->condition) != Arithmetic::float64 ||
        (problem_.wants_inference() && !keeps_digits(totals)))
      return false;
    const Index target = member.fit.target;
    const std::span<double> coefficients = set_.row(set_.fits.coefficients, target);
    const std::span<double> weights = set_.row(set_.models.weights, target);
    std::ranges::copy(written_coefficients(optimum), coefficients.begin());
    std::ranges::copy(model_of(optimum).weights, weights.begin());
    coefficients[0] += member.fit.target_shift;
    weights[0] += member.fit.target_shift * basis().target_scale;
    set_.fits.statuses[target] = Status::converged;
    set_.fits.rows[target] = problem_.used_rows;
    set_.fits.objectives[target] = as_objective(problem_, basis(), totals.loss + optimum.penalty);
    if (basis().intercept())
      set_.fits.r2[target] =
          1 -
          2 * totals.loss / (totals.target_squares - totals.target * totals.target / totals.weight);
    if (!lead_fit_.warnings.empty()) set_.remarks[target] = lead_fit_.warnings[0];
    // Classical errors differ between targets only by their residuals' size.
    const double ratio = std::sqrt(totals.loss / lead_.iterate.sums.totals.loss);
    for (Index j = 0; j < std::ssize(lead_fit_.inference); ++j) {
      if (const std::optional<Inference>& found = lead_fit_.inference[j])
        set_.set_error(target, j, ratio * found->standard_error,
                       (found->upper - found->lower) / 2 / found->standard_error);
    }
    return true;
  }

  Problem problem_;
  const Vector& gram_;
  SetBuilder& set_;
  Optimum lead_;
  Fit lead_fit_;
  std::shared_ptr<Objective> objective_;
};

void fit_together(const Problem& problem, const std::function<Penalty(Index)>& penalty_of,
                  SetBuilder& set, BatchProgress& progress) {
  const Survey found = survey(problem, false, {SecondOrder::gram});
  problem.data.remember(found.objective->basis, found.at_zero);
  set.models.shared_basis = found.objective->basis;
  set.models.shared_basis.target_shift = 0;
  std::map<std::tuple<double, double, double>, std::vector<BatchFit>> by_penalty;
  for (const BatchFit& fit : centred_targets(problem)) {
    const Penalty penalty = penalty_of(fit.target);
    by_penalty[{penalty.lambda, penalty.p, penalty.l1_ratio}].push_back(fit);
  }
  for (const auto& [key, targets] : by_penalty) {
    const Penalty penalty = penalty_of(targets[0].target);
    if (progress.stopped() || (penalty.lambda == 0 && problem.wide())) continue;
    TargetBatch batch(problem, penalty, found.at_zero.gram, set);
    if (!batch.accurate() || batch.basis() != set.models.shared_basis) continue;
    for (const auto some :
         targets | std::views::chunk(
                       batch_size(problem, !penalty.quadratic() || problem.penalty.bounded()))) {
      if (!progress.report(batch.fit(some))) return;
    }
  }
}

}  // namespace

bool targets_step_together(const Problem& problem) {
  const FitOptions& options = problem.options;
  const bool classical = options.errors == Errors::classical && problem.design.clusterings.empty();
  return problem.family.quadratic && options.method == Method::automatic && !options.steps &&
         options.bootstrap == 0 && (classical || !options.standard_errors) &&
         !problem.design.rows.columns.sparse() && !is_recoded(problem.design.recipe.get()) &&
         problem.size() <= 4000 && problem.zero_is_feasible() &&
         !squares_with_offsets(problem.design, options.loss);
}

std::vector<BatchFit> centred_targets(const Problem& problem) {
  std::vector<BatchFit> fits(problem.design.target_names.size());
  for (Index k = 0; k < std::ssize(fits); ++k) fits[k].target = k;
  if (!problem.design.terms.intercept()) return fits;
  const BatchSums sums = problem.data.evaluate_batch({Basis{{Term{}}}, {}, fits});
  for (Index k = 0; k < std::ssize(fits); ++k)
    fits[k].target_shift = sums.totals[k].target / sums.totals[k].weight;
  return fits;
}

Fit fit_targets(Dataset& data, const Design& design, const FitOptions& options,
                std::span<const Penalty> penalties) {
  const Index targets = std::ssize(design.target_names);
  SetBuilder set(design, options, targets);
  BatchProgress progress(options, targets);
  const FitOptions shared = progress.member_options();
  const Problem problem(design, shared, data);
  const auto penalty_of = [&](Index target) {
    return penalties.empty() ? problem.penalty : penalties[target];
  };
  if (targets_step_together(problem)) fit_together(problem, penalty_of, set, progress);

  SeparateFits rest{{}, problem.size(), [&](Index) { return rows_in_memory(design); }};
  for (Index target = 0; target < targets; ++target) {
    if (set.fits.statuses[target] != Status::converged) rest.members.push_back(target);
  }
  const Design readable = rest.members.empty() ? design : on_host(design);
  rest.fit = [&](Index target, Executor& executor, FitOptions own) {
    const Penalty penalty = penalty_of(target);
    std::tie(own.lambda, own.p, own.l1_ratio) =
        std::tie(penalty.lambda, penalty.p, penalty.l1_ratio);
    set.fit_separately(target, [&] { return target_design(readable, target); }, executor, own);
  };
  run_separately(rest, data.executor(), progress);
  return std::move(set).finish("one Hessian for all the targets, gradients in float64",
                               progress.stopped());
}

}  // namespace talweg
