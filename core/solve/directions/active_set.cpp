#include <algorithm>
#include <utility>

#include "core/base/rounding.hpp"
#include "core/solve/directions/direction.hpp"
#include "core/solve/directions/pivoted_factor.hpp"

namespace talweg {
namespace {

/// Newton's method on the coefficients that are not at a kink or a bound. One that reaches either
/// leaves that set, and when the set is at its best, the steepest outside it joins.
class ActiveSetSolver final : public DirectionSolver {
 public:
  ActiveSetSolver(const Objective& objective, ExtendedVector gram)
      : objective_(objective),
        problem_(objective.problem),
        size_(objective.size()),
        movable_(objective.varying_terms()),
        penalties_(size_) {
    if (objective.basis.intercept()) movable_.insert(movable_.begin(), 0);
    rank = size_;
    if (problem_.penalty.spares_any()) {
      rank += PivotedFactor(gram, negligible_distances(gram), objective.basis.first_slope(),
                            problem_.threads())
                  .rank() -
              std::ssize(movable_);
      has_dependence_ = rank < size_;
    }
    hessian_ = objective.coordinates.solver_gram(std::move(gram));
    for (Index j = 0; j < size_; ++j) norms.push_back(std::sqrt(column(j)[j].hi));
    negligible_ = negligible_distances(hessian_);
    if (problem_.bounds_intercept()) use_written_intercept();
  }

  Step solve(const Iterate& iterate) override {
    for (const Index j : movable_) penalties_[j] = objective_.term_penalty(j);
    ExtendedVector start = iterate.coefficients;
    ExtendedVector gradient = objective_.coordinates.solver_gradient(iterate.sums.gradient);
    for (Index j = 1; j < std::ssize(constant_parts_); ++j) {
      start[0] -= constant_parts_[j] * start[j];
      gradient[j] += constant_parts_[j] * gradient[0];
    }
    position_ = start;
    slope_ = gradient;
    const double loss = std::abs(iterate.sums.totals.loss);
    const double penalty = objective_.penalty_at(iterate.coefficients);
    residual_norm_ = std::sqrt(2 * loss);
    const bool settled = minimise(1e-28 * (loss + penalty));

    Step step{.change = position_, .gap_floor = 256 * kEpsilon * penalty};
    add_scaled(step.change, -1, start);
    // The duality gap at the residual after the step, where the slopes are the penalty's own.
    ExtendedVector product = slope_;
    add_scaled(product, -1, gradient);
    step.gap = settled ? std::abs(dot(step.change, product).hi) / 2 : HUGE_VAL;
    rank = 0;
    for (const Index j : movable_) {
      const TermPenalty& own = penalties_[j];
      const double dual = own.nearest_slope(position_[j].hi, -slope_[j].hi);
      step.gap += own.mismatch(own.clamp(start[j].hi), dual);
      // Where the curvature has underflowed, a slope is left that no step answers.
      if (column(j)[j].hi < 1e-250 &&
          std::abs(slope_[j].hi + dual) > kEpsilon * std::abs(dual) + 1e-100)
        step.gap = HUGE_VAL;
      rank += own.pinned(position_[j].hi) ? 0 : 1;
    }
    for (Index j = 1; j < std::ssize(constant_parts_); ++j)
      step.change[0] += constant_parts_[j] * step.change[j];
    return step;
  }

 private:
  const DoubleDouble* column(Index j) const { return &hessian_[j * size_]; }

  /// A term this close to the others depends on them.
  std::vector<double> negligible_distances(const ExtendedVector& gram) const {
    std::vector<double> distances(size_);
    for (Index j = 0; j < size_; ++j) {
      distances[j] =
          std::sqrt(gram[j * size_ + j].hi) * problem_.rounding_share(objective_.terms[j].offset);
    }
    return distances;
  }

  /// The solver's intercept is the written one plus Σ kⱼ βⱼ, where kⱼ is the part of term j that is
  /// constant. A bound separates only in the written one, so the Hessian is changed to that.
  void use_written_intercept() {
    constant_parts_.resize(size_);
    for (Index j = 1; j < size_; ++j) {
      const auto parts = objective_.coordinates.monomials().column(j);
      if (!parts.empty() && parts.front().row == 0) constant_parts_[j] = parts.front().value;
      add_scaled(&hessian_[j * size_], constant_parts_[j], column(0), size_);
      // It can stand in for what the bound denies the intercept.
      if (objective_.terms[j].constant) movable_.push_back(j);
    }
    for (Index j = 0; j < size_; ++j) {
      add_scaled(&hessian_[j * size_], column(j)[0], constant_parts_.data(), size_);
      negligible_[j] = std::max(negligible_[j], 16 * kEpsilon * std::sqrt(column(j)[j].hi));
    }
    has_dependence_ =
        has_dependence_ || std::ranges::contains(objective_.terms, true, &TermStatistics::constant);
  }

  void move(Index j, DoubleDouble change) {
    position_[j] += change;
    add_scaled(slope_.data(), change, column(j), size_);
  }

  void place(Index j, double value) {
    move(j, to_extended(value) - position_[j]);
    position_[j] = to_extended(value);
  }

  /// Where the objective is least along one coordinate.
  double best_along(Index j) const {
    const double curvature = column(j)[j].hi;
    if (!(curvature > 0)) return position_[j].hi;
    return penalties_[j].proximal(position_[j].hi - slope_[j].hi / curvature, 1 / curvature);
  }

  /// Until no step gains more than `negligible`. Returns false if it ran out of steps.
  bool minimise(double negligible) {
    constexpr double kMaxOperations = 2e10;
    constexpr int kSweeps = 20;
    for (const Index j : movable_) {
      if (penalties_[j].pinned(position_[j].hi)) place(j, penalties_[j].clamp(position_[j].hi));
    }
    // Sweeps let in most of the many terms that would otherwise join one factorisation at a time.
    const bool sweeps = !std::exchange(started_, true) && problem_.penalty.bounded() &&
                        size_ > 50 && size_ < problem_.used_rows;
    for (int sweep = 0; sweeps && sweep < kSweeps; ++sweep) {
      for (const Index j : movable_) place(j, best_along(j));
    }
    double operations = 0;
    for (Index count = 0; count < 100 + 20 * size_ && operations < kMaxOperations; ++count) {
      std::vector<Index> active = movable_;
      std::erase_if(active, [&](Index j) { return penalties_[j].pinned(position_[j].hi); });
      if (has_dependence_) set_aside_dependent(active);
      operations += std::pow(static_cast<double>(active.size()), 3) / 6;
      if (newton_step(active) <= negligible && !admit_steepest()) return true;
    }
    return false;
  }

  ExtendedVector block(std::span<const Index> terms) const {
    ExtendedVector matrix;
    matrix.reserve(terms.size() * terms.size());
    for (const Index j : terms) {
      for (const Index i : terms) matrix.push_back(column(j)[i]);
    }
    return matrix;
  }

  /// Unpenalised terms that repeat other such terms stay where they are, since a step would only
  /// fit the data's rounding.
  void set_aside_dependent(std::vector<Index>& active) {
    std::vector<Index> spared = active;
    std::erase_if(spared, [&](Index j) { return !penalties_[j].absent(); });
    std::vector<double> distances;
    distances.reserve(spared.size());
    for (const Index j : spared) distances.push_back(negligible_[j]);
    const bool leads = !spared.empty() && spared[0] < objective_.basis.first_slope();
    const PivotedFactor factor(block(spared), distances, leads ? 1 : 0, problem_.threads());
    undetermined.clear();
    Index count = 0;
    for (const ExtendedVector& vector : factor.null_vectors()) {
      const Index dependent = spared[factor.dependent_term(count++)];
      std::erase(active, dependent);
      for (std::size_t k = leads ? 1 : 0; k < spared.size(); ++k) {
        if (spared[k] == dependent ||
            std::abs(vector[k].hi) * norms[spared[k]] > 1e-6 * norms[dependent])
          undetermined.push_back(spared[k]);
      }
    }
    std::ranges::sort(undetermined);
    undetermined.erase(std::unique(undetermined.begin(), undetermined.end()), undetermined.end());
  }

  /// Returns about what it gained, which is infinite if a coefficient left.
  double newton_step(std::span<const Index> active) {
    // Where terms depend on each other, this makes the step long, until one of them leaves.
    constexpr double kLift = 1e-29;
    const Index count = std::ssize(active);
    ExtendedVector matrix = block(active);
    ExtendedVector downhill(count);
    for (Index k = 0; k < count; ++k) {
      const Index j = active[k];
      matrix[k * count + k] +=
          to_extended(penalties_[j].curvature(position_[j].hi) + kLift * column(j)[j].hi);
      downhill[k] = -(slope_[j] + to_extended(penalties_[j].slope(position_[j].hi)));
    }
    const PivotedFactor factor(std::move(matrix), std::vector(count, 1e-300), 0,
                               problem_.threads());
    const ExtendedVector direction = factor.solve(downhill);
    const double gain = dot(downhill, direction).hi;
    if (!(gain > 0)) return 0;

    // The penalty's curvature rises toward zero, so Newton's step can only fall short elsewhere.
    DoubleDouble length = to_extended(1.0);
    Index leaving = kNone;
    double leaving_at = 0;
    for (Index k = 0; k < count; ++k) {
      const auto [low, high] = penalties_[active[k]].smooth_around(position_[active[k]].hi);
      const double end = direction[k].hi < 0 ? low : high;
      const DoubleDouble to_end = (to_extended(end) - position_[active[k]]) / direction[k];
      if (!(to_end.hi > 0 && (to_end - length).hi < 0)) continue;
      length = to_end;
      leaving = active[k];
      leaving_at = end;
    }
    if (const double shorter = search_line(active, direction, length.hi, gain);
        shorter < length.hi) {
      length = to_extended(shorter);
      leaving = kNone;
    }
    for (Index k = 0; k < count; ++k) move(active[k], direction[k] * length);
    if (leaving == kNone) return gain * length.hi;
    position_[leaving] = to_extended(leaving_at);
    return HUGE_VAL;
  }

  /// Only a power under 2 bends away from its model. Returns at most `max_length`.
  double search_line(std::span<const Index> active, const ExtendedVector& direction,
                     double max_length, double gain) const {
    if (problem_.penalty.p == 2 || problem_.penalty.p == 1) return max_length;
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

  /// A multinomial's only pinned coefficient of a term depends on the other labels' free ones.
  bool anchors_labels(Index j) const {
    if (!problem_.multinomial()) return false;
    const Index width = problem_.design.terms.size();
    for (Index k = j % width; k < size_; k += width) {
      if (k != j && penalties_[k].pinned(position_[k].hi)) return false;
    }
    return true;
  }

  /// Gives the pinned coefficient that has most to gain its own best value. Returns false if none
  /// has anything.
  bool admit_steepest() {
    Index best = kNone;
    double longest = 0;
    for (const Index j : movable_) {
      const TermPenalty& own = penalties_[j];
      const double from = position_[j].hi;
      if (!own.pinned(from)) continue;
      const double held = own.nearest_slope(from, -slope_[j].hi);
      const double rounding = (has_dependence_ && own.absent()) || anchors_labels(j)
                                  ? negligible_[j] * residual_norm_
                                  : 16 * kEpsilon * std::abs(held);
      if (!(std::abs(slope_[j].hi + held) > rounding)) continue;
      const double length = std::abs(best_along(j) - from) * std::sqrt(column(j)[j].hi);
      if (!(length > longest)) continue;
      best = j;
      longest = length;
    }
    if (best != kNone) place(best, best_along(best));
    return best != kNone;
  }

  const Objective& objective_;
  const Problem& problem_;
  Index size_;
  std::vector<Index> movable_;
  std::vector<TermPenalty> penalties_;
  ExtendedVector hessian_;
  ExtendedVector constant_parts_;  ///< Empty unless the intercept is bounded.
  bool has_dependence_ = false;    ///< Among all the terms, if some are unpenalised.
  std::vector<double> negligible_;
  bool started_ = false;
  double residual_norm_ = 0;
  ExtendedVector position_;
  ExtendedVector slope_;  ///< Of the loss's model, at the position.
};

}  // namespace

std::unique_ptr<DirectionSolver> active_set_solver(const Objective& objective,
                                                   ExtendedVector gram) {
  return std::make_unique<ActiveSetSolver>(objective, std::move(gram));
}

}  // namespace talweg
