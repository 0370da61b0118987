#include "core/batch/gram_path.hpp"

#include "core/objective/stable_basis.hpp"
#include "core/objective/survey.hpp"
#include "core/solve/answer.hpp"
#include "core/solve/descent.hpp"

namespace talweg {
namespace {

/// What the rounding of a loss from these sums is relative to.
double magnitude(const Sums& at_zero, const ExtendedVector& coefficients) {
  const Index size = std::ssize(coefficients);
  double sum = 2 * at_zero.totals.loss;
  for (Index j = 0; j < size; ++j)
    sum += coefficients[j].hi * coefficients[j].hi * at_zero.gram[j * size + j];
  return sum;
}

}  // namespace

GramFold::GramFold(const Problem& like, const Basis& basis, GramSums training, GramSums held_out)
    : training_(std::move(training)),
      held_out_(std::move(held_out)),
      options_{.standardize = like.options.standardize,
               .reduction = like.options.reduction,
               .tol = like.options.tol,
               .threads = like.options.threads} {
  if (training_.census.used_rows == 0 || held_out_.census.used_rows == 0) return;
  Problem& problem = problem_.emplace(like.design, options_, like.data, training_.census);
  problem.on_path = true;
  problem.sufficient = &training_.sums;
  if (!well_scaled(problem, basis, training_.sums)) return;
  describe_terms(objective_.emplace(problem, basis, true), training_.sums, Arithmetic::float64);
  if (!objective_->accurate) objective_.reset();
}

GramFolds gram_folds(const Problem& whole, int folds) {
  const Basis basis = stable_basis(whole, Scan::sample);
  const std::vector<GramSums> held_out = whole.data.fold_grams(basis, folds);
  GramFolds all;
  for (const GramSums& own : held_out) {
    GramSums training;
    for (const GramSums& other : held_out) {
      if (&other != &own) training += other;
    }
    all.push_back(std::make_unique<GramFold>(whole, basis, std::move(training), own));
  }
  return all;
}

std::unique_ptr<GramFold> gram_fold(const Problem& training, Dataset& held_out) {
  const Basis basis = stable_basis(training, Scan::sample);
  const auto sums_of = [&](Dataset& rows) {
    return GramSums{rows.census(), rows.evaluate({basis, {}, {}}, {SecondOrder::gram})};
  };
  return std::make_unique<GramFold>(training, basis, sums_of(training.data), sums_of(held_out));
}

/// Returns false if the Gram matrix gives no direction.
bool GramPath::start() {
  const Objective& like = *fold_.objective_;
  optimum_ = {std::make_unique<Objective>(*problem_, like), make_plan(*problem_)};
  Objective& objective = *optimum_.objective;
  if (!problem_->penalty.active()) objective.coordinates = {like.basis, false};
  optimum_.iterate = evaluate(objective, ExtendedVector(objective.size()), optimum_.plan,
                              optimum_.plan.curvature());
  optimum_.solver = make_solver(objective, optimum_.plan, optimum_.iterate);
  return optimum_.solver != nullptr;
}

std::optional<double> GramPath::solve(const Penalty& penalty) {
  constexpr Index kMaxSteps = 8;
  constexpr double kMinShare = 1e-6;  // Leaves a loss about ten digits.
  if (!fold_.objective_) return std::nullopt;
  const bool warm =
      optimum_.status == Status::converged && problem_->penalty.active() && penalty.active();
  problem_->penalty = penalty;
  if (!warm && !start()) return std::nullopt;
  optimum_.steps = 0;
  descend(optimum_, kMaxSteps);
  if (optimum_.status != Status::converged) return std::nullopt;

  const Objective& objective = *optimum_.objective;
  const ExtendedVector coefficients = objective.coordinates.in_basis(optimum_.coefficients);
  const GramSums& held_out = fold_.held_out_;
  const double value = optimum_.iterate.sums.totals.loss + optimum_.penalty;
  const double loss = squared_loss_at(held_out.sums, coefficients).totals.loss;
  if (!(value >= kMinShare * magnitude(fold_.training_.sums, coefficients) &&
        loss >= kMinShare * magnitude(held_out.sums, coefficients)))
    return std::nullopt;
  const double scale = objective.basis.target_scale;
  return 2 * loss / held_out.census.total_weight() / scale / scale;
}

Model GramPath::model() const {
  Model model = model_of(optimum_);
  model.column_names = problem_->design.column_names;
  model.recipe = problem_->design.recipe;
  return model;
}

}  // namespace talweg
