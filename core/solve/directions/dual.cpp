#include <algorithm>
#include <cmath>
#include <optional>

#include "core/solve/directions/dense_factor.hpp"
#include "core/solve/directions/direction.hpp"
#include "core/solve/directions/least_norm.hpp"
#include "core/solve/directions/pivoted_factor.hpp"
#include "talweg/backend/host_maths.hpp"

namespace talweg {
namespace {

// With Z the standardised terms times √w, and u = sβ, the optimum is u = Zᵀα, where
// (Z Zᵀ + ρ I) α is the centred target times √w. That u also has the least norm when ρ = 0.
class DualSolver final : public DirectionSolver {
 public:
  explicit DualSolver(const Objective& objective)
      : objective_(objective),
        problem_(objective.problem),
        rows_(problem_.rows),
        ridge_(problem_.penalty.lambda * problem_.divisor()),
        roots_(problem_.data.curvatures({objective.basis, {}, {}})),
        dual_(rows_) {
    for (double& root : roots_) root = std::sqrt(root);
    norms.assign(objective.size(), std::sqrt(problem_.total_weight));
    double squares = 0;
    for (const Index j : objective.varying_terms()) {
      const TermStatistics& term = objective.terms[j];
      norms[j] *= term.sd;
      squares += std::pow(term.rms / term.scale, 2);
    }
    row_rounding_ = problem_.rounding_share(1) * std::sqrt(squares);
  }

  bool factorise(Arithmetic arithmetic, double max_condition) {
    std::vector<double> kernel = products(arithmetic).gram;
    const double trace = weigh(kernel);
    for (Index i = 0; i < rows_; ++i) kernel[i * rows_ + i] += ridge_;
    factor_ = dense_factor(std::move(kernel), rows_, problem_);
    if (!factor_) return false;
    condition = factor_->condition();
    rank = problem_.used_rows;
    const double rounding = row_rounding_ * std::sqrt(problem_.total_weight / trace);
    return condition <= max_condition && (ridge_ > 0 || 2 * rounding * std::sqrt(condition) <= 1);
  }

  /// At any rank.
  void factorise_extended() {
    ExtendedVector kernel = products(Arithmetic::double_double).extended_gram;
    weigh(kernel);
    std::vector<double> negligible = roots_;
    for (double& distance : negligible) distance *= row_rounding_;
    auto factor = std::make_unique<PivotedFactor>(kernel, negligible, 0, problem_.threads());
    rank = factor->rank();
    // What no combination of the terms can fit is kept out of α, where it would be huge.
    range_.emplace(factor->null_vectors(), [](const ExtendedVector& vector) { return vector; });
    if (ridge_ > 0) {
      for (Index i = 0; i < rows_; ++i) kernel[i * rows_ + i] += to_extended(ridge_);
      factor =
          std::make_unique<PivotedFactor>(std::move(kernel), negligible, 0, problem_.threads());
    }
    condition = factor->condition();
    factor_ = std::move(factor);
  }

  Step solve(const Iterate& iterate) override {
    const bool intercept = objective_.basis.intercept();
    const double mean_residual =
        intercept ? iterate.sums.gradient[0].hi / problem_.total_weight : 0;
    const std::vector<double> residuals = problem_.data.margins(iterate.point(objective_));
    ExtendedVector excess(rows_);
    for (Index i = 0; i < rows_; ++i) {
      if (roots_[i] == 0) continue;
      excess[i] = -(two_product(roots_[i], residuals[i] - mean_residual) + dual_[i] * ridge_);
    }
    if (range_) range_->apply(excess);
    const ExtendedVector dual_step = factor_->solve(excess);
    add_scaled(dual_, 1, dual_step);

    Step step{slope_step(dual_step)};
    step.gap = (dot(excess, excess).hi + problem_.total_weight * mean_residual * mean_residual) / 2;
    double mean_change = 0;
    for (Index j = objective_.basis.first_slope(); j < objective_.size(); ++j)
      mean_change += objective_.terms[j].mean * step.change[j].hi;
    if (intercept) step.change[0] = to_extended(-mean_residual - mean_change);
    return step;
  }

 private:
  Sums products(Arithmetic arithmetic) const {
    const StandardisedTerms terms(objective_);
    return problem_.data.kernel(terms.basis, terms.scaling, arithmetic);
  }

  /// Makes the rows' products Z Zᵀ, and returns its trace. It then makes that definite along √w,
  /// which centring takes out of its range.
  template <class Number>
  double weigh(std::vector<Number>& kernel) const {
    double trace = 0;
    for (Index i = 0; i < rows_; ++i)
      trace += roots_[i] * roots_[i] * to_double(kernel[i * rows_ + i]);
    const Number lift{objective_.basis.intercept()
                          ? trace / static_cast<double>(problem_.used_rows) / problem_.total_weight
                          : 0};
    for (Index j = 0; j < rows_; ++j) {
      for (Index i = 0; i < rows_; ++i)
        kernel[j * rows_ + i] = (kernel[j * rows_ + i] + lift) * roots_[i] * roots_[j];
    }
    return trace;
  }

  /// The slopes of Zᵀ × dual_step.
  ExtendedVector slope_step(const ExtendedVector& dual_step) const {
    std::vector<double> by_row(rows_);
    for (Index i = 0; i < rows_; ++i) by_row[i] = roots_[i] > 0 ? dual_step[i].hi / roots_[i] : 0;
    ExtendedVector step = objective_.coordinates.solver_gradient(problem_.data.transposed_product(
        objective_.basis, by_row, range_ ? Arithmetic::double_double : Arithmetic::float64));
    const DoubleDouble total = objective_.basis.intercept() ? step[0] : DoubleDouble{};
    for (Index j = objective_.basis.first_slope(); j < objective_.size(); ++j) {
      const TermStatistics& term = objective_.terms[j];
      step[j] = to_extended(
          term.constant ? 0 : (step[j] - total * term.mean).hi / term.scale / term.scale);
    }
    return step;
  }

  const Objective& objective_;
  const Problem& problem_;
  Index rows_;
  double ridge_;
  std::vector<double> roots_;  ///< √w
  ExtendedVector dual_;
  double row_rounding_;  ///< How far the data's rounding may have moved a standardised row.
  std::unique_ptr<Factor> factor_;
  std::optional<LeastNorm> range_;
};

}  // namespace

std::unique_ptr<DirectionSolver> dual_solver(const Objective& objective, const Plan& plan) {
  auto solver = std::make_unique<DualSolver>(objective);
  if (plan.hessian == Arithmetic::double_double) {
    solver->factorise_extended();
  } else if (!solver->factorise(plan.hessian, max_condition(objective.problem, plan))) {
    return nullptr;
  }
  return solver;
}

}  // namespace talweg
