#include "core/solve/directions/conjugate_gradients.hpp"

#include <utility>

#include "core/solve/directions/slope_hessian.hpp"

namespace talweg {

bool ShiftedSystem::iterate(const Problem& problem, Eigen::ArrayXd& solution,
                            Eigen::ArrayXd& residual, double wanted) {
  const double patience = passes_per_digit(problem);
  const Eigen::ArrayXd preconditioner = 1 / (1 + shift);
  Eigen::ArrayXd direction = residual * preconditioner;
  const double first = squares(residual);
  double left = first;
  double least = first;
  for (int passes = 0; left > wanted; ++passes) {
    if (passes > patience * (1 + std::log10(first / least) / 2) || !problem.proceed(0))
      return false;
    const Eigen::ArrayXd product = times(direction) + shift * direction;
    const double length = left / (direction * product).sum();
    if (!(length > 0 && std::isfinite(length))) return false;
    longest_step = std::max(longest_step, length);
    solution += length * direction;
    residual -= length * product;
    const double earlier = std::exchange(left, squares(residual));
    direction = residual * preconditioner + left / earlier * direction;
    least = std::min(least, left);
  }
  return true;
}

namespace {

/// The unknowns are the Hessian's slopes.
class ConjugateGradientSolver final : public DirectionSolver {
  using Array = Eigen::ArrayXd;

 public:
  ConjugateGradientSolver(const Objective& objective, const Iterate& iterate)
      : objective_(objective),
        problem_(objective.problem),
        hessian_(implicit_hessian(objective, iterate)),
        ridge_(hessian_->size()) {
    norms.assign(objective.size(), std::sqrt(hessian_->intercept_curvature));
    rank = objective.basis.first_slope() + hessian_->size();
    if (!problem_.penalty.active()) rank = std::min(rank, problem_.used_rows);
    for (Index k = 0; k < hessian_->size(); ++k) {
      const double norm = norms[hessian_->terms[k]] = hessian_->norms[k];
      ridge_[k] = objective.ridge(hessian_->terms[k]) / norm / norm;
      if (!problem_.skips_gram()) condition = std::max(condition, 1 + 1 / ridge_[k]);
    }
  }

  /// The penalty is strong enough to bound what the iterations leave of the gap, or else there is
  /// no other way.
  bool sound() const { return condition <= 1e7 && ridge_.allFinite(); }

  Step solve(const Iterate& iterate) override {
    // With no penalty, a direction that is flatter than this counts as a dependence.
    constexpr double kLeastCurvature = 1e-12;
    const SlopeHessian& hessian = *hessian_;
    const Index size = hessian.size();
    const ExtendedVector gradient = objective_.coordinates.solver_gradient(iterate.sums.gradient);
    const Array position = Array::Map(hessian.position(iterate.coefficients).data(), size);
    const Array downhill = -(Array::Map(hessian.slope(gradient).data(), size) + ridge_ * position);
    Array change = Array::Zero(size);
    Array residual = downhill;
    ShiftedSystem system{[&](const Array& vector) -> Array {
                           return Array::Map(hessian_->times({vector.begin(), vector.end()}).data(),
                                             size);
                         },
                         ridge_};
    Step step{ExtendedVector(objective_.size())};
    step.slow = !system.iterate(problem_, change, residual,
                                wanted_squares(iterate, system.squares(downhill),
                                               (ridge_ * position * position).sum() / 2));
    condition = std::max(condition, system.longest_step);

    for (Index k = 0; k < size; ++k)
      step.change[hessian.terms[k]] = to_extended(change[k] / hessian.norms[k]);
    // 2 × gap = gᵀ H⁻¹ g = gᵀ δ + rᵀ δ + rᵀ H⁻¹ r, and H is at least the penalty's curvature.
    step.gap = (((downhill + residual) * change + residual * residual / ridge_.max(kLeastCurvature))
                    .sum() +
                hessian.complete_step(gradient, step.change)) /
               2;
    return step;
  }

 private:
  /// A step is solved more exactly as the optimum nears, but never into the gradient's rounding,
  /// which a singular system cannot match. Squared loss's model is exact, and worth solving well.
  double wanted_squares(const Iterate& iterate, double first, double penalty) const {
    const RowTotals& totals = iterate.sums.totals;
    const bool quadratic = problem_.family.quadratic;
    const double value = std::abs(totals.loss) + penalty;
    const double tol = problem_.options.tol;
    const double share = quadratic ? 1e-14 : std::clamp(std::sqrt(first / value) / 10, 1e-8, 0.01);
    const double rounding =
        4 * totals.absolute * (quadratic ? epsilon_of(iterate.arithmetic) : kEpsilon);
    return std::max({share * first, quadratic ? 0 : std::min(0.1 * first, 100 * tol * tol * value),
                     rounding * rounding / totals.weight});
  }

  const Objective& objective_;
  const Problem& problem_;
  std::unique_ptr<SlopeHessian> hessian_;
  Array ridge_;
};

}  // namespace

std::unique_ptr<DirectionSolver> conjugate_gradient_solver(const Objective& objective,
                                                           const Iterate& iterate) {
  auto solver = std::make_unique<ConjugateGradientSolver>(objective, iterate);
  return solver->sound() ? std::move(solver) : nullptr;
}

}  // namespace talweg
