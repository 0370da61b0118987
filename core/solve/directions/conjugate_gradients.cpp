#include <Eigen/Core>
#include <utility>

#include "core/solve/directions/slope_hessian.hpp"

namespace talweg {
namespace {

/// The unknowns are the Hessian's slopes.
class ConjugateGradientSolver final : public DirectionSolver {
  using Array = Eigen::ArrayXd;

 public:
  ConjugateGradientSolver(const Objective& objective, const Iterate& iterate)
      : objective_(objective),
        hessian_(implicit_hessian(objective, iterate)),
        ridge_(hessian_->size()) {
    norms.assign(objective.size(), std::sqrt(hessian_->intercept_curvature));
    rank = objective.basis.first_slope() + hessian_->size();
    for (Index k = 0; k < hessian_->size(); ++k) {
      const double norm = norms[hessian_->terms[k]] = hessian_->norms[k];
      ridge_[k] = objective.ridge(hessian_->terms[k]) / norm / norm;
      condition = std::max(condition, 1 + 1 / ridge_[k]);
    }
  }

  /// The penalty is strong enough to bound what the iterations leave of the gap.
  bool sound() const { return condition <= 1e7 && ridge_.allFinite(); }

  Step solve(const Iterate& iterate) override {
    const SlopeHessian& hessian = *hessian_;
    const Index size = hessian.size();
    const ExtendedVector& gradient = iterate.sums.gradient;
    const Array position = Array::Map(hessian.position(iterate.coefficients).data(), size);
    const Array downhill = -(Array::Map(hessian.slope(gradient).data(), size) + ridge_ * position);
    Array change = Array::Zero(size);
    Array residual = downhill;
    Step step{ExtendedVector(objective_.size())};
    step.slow =
        !iterate_on(change, residual,
                    std::abs(iterate.sums.totals.loss) + (ridge_ * position * position).sum() / 2);

    for (Index k = 0; k < size; ++k)
      step.change[hessian.terms[k]] = to_extended(change[k] / hessian.norms[k]);
    // 2 × gap = gᵀ H⁻¹ g = gᵀ δ + rᵀ δ + rᵀ H⁻¹ r, and H is at least the penalty's curvature.
    step.gap = (((downhill + residual) * change + residual * residual / ridge_).sum() +
                hessian.complete_step(gradient, step.change)) /
               2;
    return step;
  }

 private:
  /// Takes H × change out of `residual`, more exactly as the optimum nears. Returns false if it
  /// stopped because Hessians would cost less.
  bool iterate_on(Array& change, Array& residual, double value) const {
    const Problem& problem = objective_.problem;
    const auto side = static_cast<double>(std::min(problem.size(), problem.used_rows));
    const double passes_per_digit = 12 + side / 100;
    const Array preconditioner = 1 / (1 + ridge_);
    Array direction = residual * preconditioner;
    const double first = (residual * direction).sum();
    const double tol = problem.options.tol;
    const double share = std::clamp(std::sqrt(first / value) / 10, 1e-8, 0.01);
    const double wanted = std::max(share * first, std::min(0.1 * first, 100 * tol * tol * value));
    double squares = first;
    double least = first;
    for (int passes = 0; squares > wanted; ++passes) {
      if (passes > passes_per_digit * (1 + std::log10(first / least) / 2)) return false;
      const Array product =
          Array::Map(hessian_->times({direction.begin(), direction.end()}).data(), ridge_.size()) +
          ridge_ * direction;
      const double length = squares / (direction * product).sum();
      if (!(length > 0 && std::isfinite(length))) return false;
      change += length * direction;
      residual -= length * product;
      const double earlier = std::exchange(squares, (residual * residual * preconditioner).sum());
      direction = residual * preconditioner + squares / earlier * direction;
      least = std::min(least, squares);
    }
    return true;
  }

  const Objective& objective_;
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
