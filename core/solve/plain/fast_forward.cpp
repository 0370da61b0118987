#include "core/solve/plain/fast_forward.hpp"

#include <fmt/format.h>

#include <Eigen/SVD>
#include <cmath>

#include "core/base/option.hpp"
#include "core/base/rounding.hpp"
#include "core/solve/directions/pivoted_factor.hpp"

namespace talweg {
namespace {

constexpr Index kMaxModes = 5000;

/// The objective along its principal directions. Each step multiplies the distance to the optimum
/// along a direction by 1 − t, where t = step × σ².
class Modes {
 public:
  Modes(const Problem& problem, const Run& run) {
    const Index size = problem.size();
    Sums sums = problem.data.evaluate(
        {problem.design.terms, to_extended(run.coefficients), {}, Arithmetic::double_double},
        {SecondOrder::gram, Arithmetic::double_double});
    problem.data.verifier().pin();
    ExtendedVector& hessian = sums.extended_gram;
    ExtendedVector& gradient = sums.gradient;
    std::vector<double> negligible(size);
    for (Index j = 0; j < size; ++j) {
      hessian[j * size + j] += to_extended(run.lp[j]);
      gradient[j] += two_product(run.lp[j], run.coefficients[j]);
      negligible[j] =
          16 * kEpsilon * std::sqrt(static_cast<double>(size) * hessian[j * size + j].hi);
    }
    // L has the singular values of the design with the ridge rows stacked under it.
    const PivotedFactor factor(std::move(hessian), negligible, 0, problem.threads());
    if (factor.rank() == 0) {
      directions_.resize(size, 0);
      return;
    }
    Eigen::MatrixXd lower(size, factor.rank());
    for (Index j = 0; j < size; ++j) {
      for (Index k = 0; k < factor.rank(); ++k) lower(j, k) = factor.row(j)[k].hi;
    }
    const std::vector<double> residual = to_double(factor.forward(gradient));
    constexpr int kThin = Eigen::ComputeThinU | Eigen::ComputeThinV;
#if EIGEN_VERSION_AT_LEAST(3, 4, 90)
    const Eigen::BDCSVD<Eigen::MatrixXd, kThin> svd(lower);
#else
    const Eigen::BDCSVD<Eigen::MatrixXd> svd(lower, kThin);
#endif
    directions_ = svd.matrixU();
    singular_ = svd.singularValues();
    residual_ = svd.matrixV().transpose() * Eigen::VectorXd::Map(residual.data(), factor.rank());
    rates_ = run.rule.step * singular_.square();
  }

  Eigen::VectorXd movement(Index steps) const {
    return directions_ *
           (singular_ > 0).select(-covered(steps) * residual_ / singular_, 0).matrix();
  }

  double gradient_norm(Index steps) const {
    return (singular_ * residual_ * left(steps)).matrix().stableNorm();
  }

  double gap(Index steps) const { return (residual_ * left(steps)).square().sum() / 2; }

 private:
  /// (1 − t)^steps
  Eigen::ArrayXd left(Index steps) const {
    return rates_.unaryExpr([steps](double rate) {
      if (steps == 0) return 1.0;
      const auto count = static_cast<double>(steps);
      if (rate < 1) return std::exp(count * std::log1p(-rate));
      return (steps % 2 == 0 ? 1 : -1) * std::exp(count * std::log1p(rate - 2));
    });
  }

  /// 1 − (1 − t)^steps
  Eigen::ArrayXd covered(Index steps) const {
    return rates_.binaryExpr(left(steps), [steps](double rate, double rest) {
      return rate < 1 ? -std::expm1(static_cast<double>(steps) * std::log1p(-rate)) : 1 - rest;
    });
  }

  Eigen::MatrixXd directions_;
  Eigen::ArrayXd singular_;
  Eigen::ArrayXd residual_;
  Eigen::ArrayXd rates_;
};

}  // namespace

void fast_forward(const Problem& problem, Run& run, Index total_steps, double least_loss,
                  const RunWatcher& watch) {
  if (problem.size() > kMaxModes) {
    throw InputError(fmt::format("{} takes at most {} terms, and there are {}",
                                 Option::fast_forward, kMaxModes, problem.size()));
  }
  const Modes modes(problem, run);
  const StepRule& rule = run.rule;
  const auto root_loss = [&](Index steps) { return std::sqrt(least_loss + modes.gap(steps)); };
  const auto state_after = [&](Index steps) {
    if (modes.gradient_norm(steps) <= rule.stop_gradient) return RunState::small_gradient;
    if (steps > 0 && rule.stop_change >= 0 &&
        root_loss(steps - 1) - root_loss(steps) <= rule.stop_change) {
      return RunState::small_change;
    }
    return RunState::running;
  };
  // The gradient and the change both shrink steadily, so bisection finds the first stop.
  Index low = 0;
  Index high = total_steps;
  while (low < high) {
    const Index middle = low + (high - low) / 2;
    if (state_after(middle) == RunState::running) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  const Eigen::VectorXd start = Eigen::VectorXd::Map(run.coefficients.data(), problem.size());
  do {
    run.progress.steps = watch ? std::min(low, next_milestone(run.progress.steps)) : low;
    Eigen::VectorXd::Map(run.coefficients.data(), problem.size()) =
        start + modes.movement(run.progress.steps);
    if (watch) watch(run);
  } while (run.progress.steps < low);
  run.progress.state = low < total_steps ? state_after(low) : RunState::running;
}

}  // namespace talweg
