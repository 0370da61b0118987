#include <algorithm>

#include "core/base/rounding.hpp"
#include "core/solve/directions/direction.hpp"
#include "core/solve/directions/pivoted_factor.hpp"

namespace talweg {
namespace {

/// Newton's method on the coefficients that are not zero, which keep their signs. One that reaches
/// zero leaves that set, and when the set is at its best, the steepest outside it joins.
class ActiveSetSolver final : public DirectionSolver {
 public:
  ActiveSetSolver(const Objective& objective, ExtendedVector gram)
      : objective_(objective),
        size_(objective.size()),
        hessian_(objective.coordinates.solver_gram(std::move(gram))),
        penalties_(size_) {
    for (Index j = 0; j < size_; ++j) norms.push_back(std::sqrt(column(j)[j].hi));
  }

  Step solve(const Iterate& iterate) override {
    const TermPenalty standard = objective_.standard_penalty();
    for (const Index j : objective_.varying_terms()) {
      penalties_[j] = standard.on_multiple(objective_.terms[j].scale);
      if (!std::isfinite(penalties_[j].l1 + penalties_[j].lp)) throw objective_.penalty_overflow(j);
    }
    const ExtendedVector gradient = objective_.coordinates.solver_gradient(iterate.sums.gradient);
    position_ = iterate.coefficients;
    slope_ = gradient;
    const double penalty = objective_.penalty_at(position_);
    const bool settled = minimise(1e-28 * (std::abs(iterate.sums.totals.loss) + penalty));

    Step step{.change = position_, .gap_floor = 256 * kEpsilon * penalty};
    add_scaled(step.change, -1, iterate.coefficients);
    // The duality gap at the residual after the step, where the slopes are the penalty's own.
    ExtendedVector product = slope_;
    add_scaled(product, -1, gradient);
    step.gap = settled ? std::abs(dot(step.change, product).hi) / 2 : HUGE_VAL;
    rank = objective_.basis.first_slope();
    for (const Index j : objective_.varying_terms()) {
      const TermPenalty& own = penalties_[j];
      const double dual = position_[j].hi != 0 ? own.slope(position_[j].hi)
                                               : std::clamp(-slope_[j].hi, -own.l1, own.l1);
      step.gap += own.mismatch(iterate.coefficients[j].hi, dual);
      rank += position_[j].hi != 0 ? 1 : 0;
    }
    return step;
  }

 private:
  const DoubleDouble* column(Index j) const { return &hessian_[j * size_]; }
  bool is_free(Index j) const { return j < objective_.basis.first_slope(); }

  void move(Index j, DoubleDouble change) {
    position_[j] += change;
    add_scaled(slope_.data(), change, column(j), size_);
  }

  /// Until no step gains more than `negligible`. Returns false if it ran out of steps.
  bool minimise(double negligible) {
    constexpr double kMaxOperations = 2e10;
    double operations = 0;
    for (Index count = 0; count < 100 + 20 * size_ && operations < kMaxOperations; ++count) {
      std::vector<Index> active;
      for (Index j = 0; j < size_; ++j) {
        if (is_free(j) || position_[j].hi != 0) active.push_back(j);
      }
      operations += std::pow(static_cast<double>(active.size()), 3) / 6;
      if (newton_step(active) <= negligible && !admit_steepest()) return true;
    }
    return false;
  }

  /// Returns about what it gained, which is infinite if a coefficient left.
  double newton_step(std::span<const Index> active) {
    // Where terms depend on each other, this makes the step long, until one of them leaves.
    constexpr double kLift = 1e-29;
    const Index count = std::ssize(active);
    ExtendedVector matrix(count * count);
    ExtendedVector downhill(count);
    for (Index k = 0; k < count; ++k) {
      const Index j = active[k];
      for (Index i = 0; i < count; ++i) matrix[k * count + i] = column(j)[active[i]];
      matrix[k * count + k] +=
          to_extended(penalties_[j].curvature(position_[j].hi) + kLift * norms[j] * norms[j]);
      downhill[k] = -(slope_[j] + to_extended(penalties_[j].slope(position_[j].hi)));
    }
    const PivotedFactor factor(std::move(matrix), std::vector(count, 1e-300), 0,
                               objective_.problem.threads());
    const ExtendedVector direction = factor.solve(downhill);
    const double gain = dot(downhill, direction).hi;
    if (!(gain > 0)) return 0;

    // The penalty's curvature rises toward zero, so Newton's step can only fall short elsewhere.
    DoubleDouble length = to_extended(1.0);
    Index leaving = kNone;
    for (Index k = 0; k < count; ++k) {
      const DoubleDouble to_zero = -position_[active[k]] / direction[k];
      if (is_free(active[k]) || !(to_zero.hi > 0 && (to_zero - length).hi < 0)) continue;
      length = to_zero;
      leaving = active[k];
    }
    if (const double shorter = search_line(active, direction, length.hi, gain);
        shorter < length.hi) {
      length = to_extended(shorter);
      leaving = kNone;
    }
    for (Index k = 0; k < count; ++k) move(active[k], direction[k] * length);
    if (leaving == kNone) return gain * length.hi;
    position_[leaving] = {};
    return HUGE_VAL;
  }

  /// Only a power under 2 bends away from its model. Returns at most `max_length`.
  double search_line(std::span<const Index> active, const ExtendedVector& direction,
                     double max_length, double gain) const {
    if (objective_.problem.penalty.p == 2 || objective_.problem.penalty.p == 1) return max_length;
    const auto derivative = [&](double length) {
      double sum = (length - 1) * gain;
      for (std::size_t k = 0; k < active.size(); ++k) {
        const TermPenalty& own = penalties_[active[k]];
        const double from = position_[active[k]].hi;
        const double change = length * direction[k].hi;
        if (std::abs(change) <= 1e-6 * std::abs(from)) continue;
        const double to = std::copysign(from + change, from);
        sum += (own.slope(to) - own.slope(from) - own.curvature(from) * change) * direction[k].hi;
      }
      return sum;
    };
    double length = max_length;
    while (length > 1e-9 * max_length && derivative(length) > gain / 2) length /= 2;
    return length;
  }

  /// Gives the coefficient at zero that has most to gain its own best value. Returns false if none
  /// has anything.
  bool admit_steepest() {
    Index best = kNone;
    double best_value = 0;
    for (const Index j : objective_.varying_terms()) {
      const TermPenalty& own = penalties_[j];
      const double excess = std::abs(slope_[j].hi) - own.l1 * (1 + 16 * kEpsilon);
      if (position_[j].hi != 0 || !(excess > 0 && norms[j] > 0)) continue;
      const double curvature = norms[j] * norms[j];
      const double value = scalar::proximal_step(-slope_[j].hi / curvature, own.l1 / curvature,
                                                 own.lp / curvature, own.p);
      if (value == 0 ||
          (best != kNone && std::abs(value) * norms[j] <= std::abs(best_value) * norms[best]))
        continue;
      best = j;
      best_value = value;
    }
    if (best != kNone) move(best, to_extended(best_value));
    return best != kNone;
  }

  const Objective& objective_;
  Index size_;
  ExtendedVector hessian_;
  std::vector<TermPenalty> penalties_;
  ExtendedVector position_;
  ExtendedVector slope_;  ///< Of the loss's model, at the position.
};

}  // namespace

std::unique_ptr<DirectionSolver> active_set_solver(const Objective& objective,
                                                   ExtendedVector gram) {
  return std::make_unique<ActiveSetSolver>(objective, std::move(gram));
}

}  // namespace talweg
