#include "core/batch/gram_path.hpp"

#include "core/batch/ridge_system.hpp"
#include "core/batch/shifted_systems.hpp"
#include "core/objective/stable_basis.hpp"
#include "core/objective/survey.hpp"
#include "core/solve/descent.hpp"

namespace talweg {
namespace {

/// Leaves a loss about ten digits.
constexpr double kMinLossShare = 1e-6;

/// What the rounding of a loss from these sums is relative to.
double magnitude(const Sums& at_zero, std::span<const double> coefficients) {
  const Index size = std::ssize(coefficients);
  double sum = 2 * at_zero.totals.loss;
  for (Index j = 0; j < size; ++j)
    sum += coefficients[j] * coefficients[j] * at_zero.gram[j * size + j];
  return sum;
}

/// Adds the sums of a part's first `size` terms.
void add_corner(GramSums& total, const GramSums& part, Index size) {
  const Index all = std::ssize(part.sums.gradient);
  total.census += part.census;
  total.sums.totals += part.sums.totals;
  total.sums.gradient.resize(size);
  if (total.sums.gram.empty()) total.sums.gram = large_vector<double>(size * size);
  for (Index j = 0; j < std::min(size, all); ++j) {
    total.sums.gradient[j] += part.sums.gradient[j];
    add_scaled(&total.sums.gram[j * size], 1, &part.sums.gram[j * all], size);
  }
}

}  // namespace

FoldSums::FoldSums(const Problem& whole, int folds)
    : basis(stable_basis(whole, Scan::sample)),
      parts(whole.data.fold_grams(basis, folds, whole.threads())) {
  GramSums all = training(kNone, basis.size());
  if (all.census.used_rows == whole.used_rows) whole.data.remember(basis, std::move(all.sums));
}

GramSums FoldSums::training(int fold, Index size) const {
  GramSums total;
  for (int other = 0; other < std::ssize(parts); ++other) {
    if (other != fold) add_corner(total, parts[other], size);
  }
  return total;
}

GramSums FoldSums::held_out(int fold, Index size) const {
  GramSums own;
  add_corner(own, parts[fold], size);
  return own;
}

GramFold::GramFold(const Problem& like, const FoldSums& sums, int fold)
    : training_(sums.training(fold, like.size())), held_out_(sums.held_out(fold, like.size())) {
  Basis basis = sums.basis;
  basis.terms.resize(like.size());
  // A far held-out value can be a node, and spoil the basis for the training rows.
  if (!basis.linear()) max_condition_ = 1e5;
  if (scores()) describe(like, basis);
}

GramFold::GramFold(const Problem& like, const Basis& basis, GramSums training)
    : training_(std::move(training)) {
  describe(like, basis);
}

GramFold::GramFold(const Problem& training, Dataset& held_out) {
  const Basis basis = stable_basis(training, Scan::sample);
  const auto sums_of = [&](Dataset& rows) {
    return GramSums{rows.census(), rows.evaluate({basis, {}, {}}, {SecondOrder::gram})};
  };
  training_ = sums_of(training.data);
  held_out_ = sums_of(held_out);
  if (scores()) describe(training, basis);
}

void GramFold::describe(const Problem& like, const Basis& basis) {
  if (training_.census.used_rows == 0) return;
  options_ = {.standardize = like.options.standardize,
              .reduction = like.options.reduction,
              .tol = like.options.tol,
              .threads = scores() ? like.options.threads : 1};
  problem_ = std::make_unique<Problem>(like.design, options_, like.data, training_.census);
  Problem& problem = *problem_;
  problem.penalty = like.penalty;
  problem.on_path = true;
  problem.sufficient = &training_.sums;
  if (scores() && !well_scaled(problem, basis, training_.sums)) return;
  objective_ = std::make_unique<Objective>(problem, basis, true);
  describe_terms(*objective_, training_.sums, Arithmetic::float64);
  if (!objective_->accurate) objective_.reset();
}

double GramFold::error_at(std::span<const double> coefficients,
                          std::span<const double> product) const {
  const Sums& sums = held_out_.sums;
  double loss = sums.totals.loss;
  for (std::size_t j = 0; j < coefficients.size(); ++j)
    loss += coefficients[j] * (sums.gradient[j].hi + product[j] / 2);
  if (!(loss >= kMinLossShare * magnitude(sums, coefficients))) return NAN;
  const double scale = objective_->basis.target_scale;
  return 2 * loss / held_out_.census.total_weight() / scale / scale;
}

Model GramFold::model_at(Vector coefficients) const {
  return {.basis = objective_->basis,
          .weights = std::move(coefficients),
          .column_names = problem_->design.column_names,
          .recipe = problem_->design.recipe};
}

namespace {

/// Solves one fold for one penalty after another, each from the last.
class GramPath {
 public:
  explicit GramPath(const GramFold& fold) : fold_(fold), problem_(fold.objective()->problem) {}

  FoldAnswer solve(const Penalty& penalty);

 private:
  bool start();

  const GramFold& fold_;
  Problem problem_;
  Optimum optimum_;
};

/// Returns false if the Gram matrix gives no direction.
bool GramPath::start() {
  const Objective& like = *fold_.objective();
  optimum_ = {std::make_shared<Objective>(problem_, like), make_plan(problem_)};
  Objective& objective = *optimum_.objective;
  if (!problem_.penalty.active()) objective.coordinates = {like.basis, false};
  optimum_.iterate = evaluate(objective, ExtendedVector(objective.size()), optimum_.plan,
                              optimum_.plan.curvature());
  optimum_.solver = make_solver(objective, optimum_.plan, optimum_.iterate);
  return optimum_.solver && optimum_.solver->condition <= fold_.max_condition();
}

FoldAnswer GramPath::solve(const Penalty& penalty) {
  constexpr Index kMaxSteps = 8;
  const bool warm =
      optimum_.status == Status::converged && problem_.penalty.lambda > 0 && penalty.lambda > 0;
  problem_.penalty.set_strength(penalty);
  if (!warm && !start()) return {};
  optimum_.steps = 0;
  descend(optimum_, kMaxSteps);
  if (optimum_.status != Status::converged) return {};

  Vector coefficients = to_double(optimum_.objective->coordinates.in_basis(optimum_.coefficients));
  const double value = optimum_.iterate.sums.totals.loss + optimum_.penalty;
  if (!(value >= kMinLossShare * magnitude(fold_.training().sums, coefficients))) return {};
  if (!fold_.scores()) return {std::move(coefficients)};
  const Index size = problem_.size();
  Vector product(size);
  for (Index j = 0; j < size; ++j) {
    if (coefficients[j] != 0)
      add_scaled(product.data(), coefficients[j], &fold_.held_out().sums.gram[j * size], size);
  }
  const double error = fold_.error_at(coefficients, product);
  return {std::move(coefficients), error};
}

/// A whole ridge path, from one reduction of the fold's matrix.
std::vector<FoldAnswer> ridge_path(const GramFold& fold, Vector lambdas,
                                   const std::function<bool()>& proceed) {
  const Objective& objective = *fold.objective();
  const Sums& sums = fold.training().sums;
  const RidgeSystem system(objective, sums.gram);
  for (double& shift : lambdas) shift *= objective.problem.divisor();
  const DenseMatrix slopes =
      ShiftedSystems(system.matrix(), system.right_side(sums.gradient)).solve(lambdas, proceed);

  const Index size = objective.size();
  DenseMatrix coefficients(size, slopes.columns);
  for (Index k = 0; k < slopes.columns; ++k)
    std::ranges::copy(system.in_basis(slopes.column(k), sums.gradient),
                      coefficients.column(k).begin());
  const Vector& held_out = fold.held_out().sums.gram;
  const DenseMatrix products = product_of(
      MatrixView::by_columns(held_out.data(), fold.scores() ? size : 0, size), coefficients.view());
  std::vector<FoldAnswer> answers(slopes.columns);
  for (Index k = 0; k < slopes.columns; ++k) {
    if (slopes.rows > 0 && std::isnan(slopes[0, k])) continue;
    answers[k].coefficients.assign_range(coefficients.column(k));
    if (fold.scores()) answers[k].error = fold.error_at(coefficients.column(k), products.column(k));
  }
  return answers;
}

}  // namespace

std::vector<std::span<Candidate>> paths_of(std::span<Candidate> candidates) {
  return stretches(candidates, [](const Candidate& a, const Candidate& b) {
    return a.p == b.p && a.l1_ratio == b.l1_ratio && a.lambda > 0 && b.lambda > 0;
  });
}

void solve_path(const GramFold& fold, std::span<Candidate> path,
                const std::function<void(Candidate&, FoldAnswer)>& take,
                const std::function<bool()>& proceed) {
  if (fold.objective() == nullptr) return;
  std::vector<FoldAnswer> answers(path.size());
  if (path.size() >= 3 && penalty_of(path[0]).quadratic() &&
      fold.objective()->problem.penalty.uniform())
    answers = ridge_path(
        fold, Vector(std::from_range, path | std::views::transform(&Candidate::lambda)), proceed);
  GramPath one_by_one(fold);
  for (auto&& [candidate, answer] : std::views::zip(path, answers)) {
    if (!proceed()) return;
    take(candidate,
         answer.coefficients.empty() ? one_by_one.solve(penalty_of(candidate)) : std::move(answer));
  }
}

}  // namespace talweg
