#include "core/solve/directions/separable.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

#include "core/base/rounding.hpp"
#include "core/solve/line_search.hpp"
#include "talweg/backend/host_maths.hpp"

namespace talweg {

class SeparableSolver::Solve {
 public:
  Solve(SeparableSolver& solver, SlopeHessian& hessian, std::span<const TermPenalty> penalties,
        SeparablePoint& point)
      : solver_(solver),
        hessian_(hessian),
        penalties_(penalties),
        size_(hessian.size()),
        y_(point.position),
        slope_(point.slope),
        movement_(point.movement) {
    for (const TermPenalty& own : penalties) {
      is_ridge_ = is_ridge_ && !own.kinked() && !own.absent() && !own.bounded();
      has_bounds_ = has_bounds_ || own.bounded();
      has_power_ = has_power_ || (own.p != 2 && own.lp > 0);
    }
    movement_.assign(size_, 0);
    first_residual_ = residual();
  }

  void run() {
    if (first_residual_ > target() && hessian_.iterative) {
      descend_spectrally();
    } else if (first_residual_ > target() && !solve_quickly()) {
      follow_proximal_points();
    }
    for (Index j = 0; j < size_; ++j) {
      if (!has_bounds_ && std::abs(y_[j]) > std::max(target(), 1e-3 * std::abs(slope_[j])))
        continue;
      // Within the target, a penalty that is steep or has a corner says where the coordinate is.
      const TermPenalty& own = penalties_[j];
      const double best = own.where_slope(-slope_[j]);
      const double distance = std::abs(best - y_[j]);
      if (!(distance <= target()) ||
          !(own.pinned(best) ||
            (distance > 16 * kEpsilon * std::abs(best) && own.curvature(best) > 1e3)))
        continue;
      movement_[j] += best - y_[j];
      y_[j] = best;
    }
  }

 private:
  static constexpr int kMaxRoundSteps = 40;

  /// Returns false if the condition is too high for that.
  bool solve_quickly() {
    constexpr Index kCheapFactor = 300;
    if (hessian_.column(0) == nullptr || (is_ridge_ && size_ <= kCheapFactor))
      return is_ridge_ && solve_ridge();
    if (!solver_.factor_ && descend_coordinates(true)) return true;
    if (step_on_support()) return true;
    solver_.factor_.reset();
    return descend_coordinates(false) || (is_ridge_ && solve_ridge());
  }

  /// Proximal gradient steps of Barzilai and Borwein's length, which cost one product each. They
  /// may climb, but by no more than half of what has lately been gained. Once they slow, a new
  /// gradient takes over, which for most losses comes with a better model.
  void descend_spectrally() {
    const double steps_for_digit = solver_.problem_.family.quadratic ? 1000 : 100;
    double sigma = 1;
    double gained = 0;
    double least = first_residual_;
    for (int steps = 0; steps < steps_for_digit * (1 + std::log10(first_residual_ / least)) &&
                        solver_.problem_.proceed(0);
         ++steps) {
      Vector direction(size_);
      for (Index j = 0; j < size_; ++j)
        direction[j] = penalties_[j].proximal(y_[j] - sigma * slope_[j], sigma) - y_[j];
      const double squares = dot(direction.data(), direction.data(), size_);
      if (!(squares > 0)) return;
      const Vector change = hessian_.times(direction);
      const double curvature = dot(direction.data(), change.data(), size_);
      // Along the step, the objective rises by at most t² curvature / 2 − t squares / σ.
      const double length =
          curvature / 2 - squares / sigma <= gained / 2 ? 1 : squares / sigma / curvature;
      gained = 0.8 * gained + length * (squares / sigma - length * curvature / 2);
      go_along(direction, change, length);
      sigma = curvature > 1e-6 * squares ? squares / curvature : 1e6;
      const double left = residual();
      if (left <= target() && length == 1) return;
      least = std::min(least, std::max(left, target()));
    }
  }

  /// Newton's steps on the terms in use, between which a sweep lets terms come and go.
  bool step_on_support() {
    constexpr int kMaxRounds = 25;
    if (!solver_.factor_) solver_.factor_.emplace(solver_.problem_.threads());
    double left = residual();
    for (int round = 0; round < kMaxRounds && std::isfinite(left); ++round) {
      std::vector<Index> active;
      Vector shift(size_);
      Vector downhill(size_);
      for (Index j = 0; j < size_; ++j) {
        if (penalties_[j].pinned(y_[j]) || !(penalties_[j].curvature(y_[j]) < 1e14)) continue;
        active.push_back(j);
        shift[j] = penalties_[j].curvature(y_[j]);
        downhill[j] = -(slope_[j] + penalties_[j].slope(y_[j]));
      }
      // A penalty with a changing curvature makes the step itself only so accurate.
      const double tolerance = std::max(
          0.1 * target() / left,
          !has_power_ ? 1e-5 : 1e-2 * std::min(1.0, 10 * std::sqrt(left / first_residual_)));
      Vector direction;
      Vector change;
      if (!solver_.factor_->solve(hessian_, active, shift, downhill, tolerance, direction, change))
        return false;
      solver_.condition_ = solver_.factor_->condition();
      go_within_pieces(direction, change);
      if (residual() <= target()) return true;
      sweep();
      left = residual();
      if (left <= target()) return true;
    }
    return false;
  }

  /// The whole step, with coordinates stopped at any kink or bound that they would pass, if that is
  /// a descent. Otherwise, the part of it up to the first of those.
  void go_within_pieces(const Vector& direction, const Vector& change) {
    Vector clipped = direction;
    Vector clipped_change = change;
    double length = 1;
    for (Index j = 0; j < size_; ++j) {
      if (direction[j] == 0) continue;
      const auto [low, high] = penalties_[j].smooth_around(y_[j]);
      const double room = (direction[j] < 0 ? low : high) - y_[j];
      if (std::abs(direction[j]) <= std::abs(room)) continue;
      length = std::min(length, room / direction[j]);
      clipped[j] = room;
      add_scaled(clipped_change.data(), clipped[j] - direction[j], hessian_.column(j), size_);
    }
    double rise = 0;
    for (Index j = 0; j < size_ && length < 1; ++j) {
      rise += clipped[j] * (slope_[j] + clipped_change[j] / 2) +
              (penalties_[j].value(y_[j] + clipped[j]) - penalties_[j].value(y_[j]));
    }
    if (rise <= 0) return go_along(clipped, clipped_change, 1);
    go_along(direction, change, length);
  }

  bool solve_ridge() {
    std::vector<Index> all(size_);
    std::iota(all.begin(), all.end(), 0);
    Vector shift(size_);
    Vector direction(size_);
    for (Index j = 0; j < size_; ++j) {
      shift[j] = penalties_[j].lp;
      direction[j] = -(slope_[j] + shift[j] * y_[j]);
    }
    if (std::ranges::min(shift) < 1e-8) return false;
    const std::optional<double> condition = hessian_.solve(all, shift, direction);
    if (!condition) return false;
    solver_.condition_ = *condition;
    go_along(direction, hessian_.times(direction), 1);
    return residual() <= std::max(1e-9 * first_residual_, 1000 * rounding_);
  }

  void go_along(const Vector& direction, const Vector& change, double length) {
    for (Index j = 0; j < size_; ++j) {
      y_[j] += length * direction[j];
      movement_[j] += length * direction[j];
      slope_[j] += length * change[j];
    }
    // A move to a bound can miss it by a rounding.
    for (Index j = 0; j < size_ && has_bounds_; ++j) {
      for (const double bound : {penalties_[j].lower, penalties_[j].upper}) {
        if (std::abs(y_[j] - bound) < 4 * kEpsilon * std::abs(length * direction[j])) y_[j] = bound;
      }
    }
  }

  /// The largest violation of the optimality conditions. Where a penalty is steep, as near 0 for p
  /// under 2, a coordinate counts by how far it would have to move.
  double residual() {
    double worst = 0;
    double steepest = 0;
    for (Index j = 0; j < size_; ++j) {
      const TermPenalty& penalty = penalties_[j];
      const double held = penalty.nearest_slope(y_[j], -slope_[j]);
      double violation = std::abs(slope_[j] + held);
      if (violation > worst)
        violation = std::min(violation, std::abs(y_[j] - penalty.where_slope(-slope_[j])));
      worst = std::max(worst, violation);
      // A bound takes any slope, and an unpenalised term's is 0, so neither gives rounding a scale.
      if (y_[j] <= penalty.lower || y_[j] >= penalty.upper) {
        worst = std::max(worst, std::abs(y_[j] - penalty.clamp(y_[j])));
      } else {
        steepest = std::max(steepest, std::abs(slope_[j]));
        if (penalty.absent()) steepest = std::max(steepest, 1e-9 * std::abs(y_[j]));
      }
    }
    rounding_ = 8 * kEpsilon * steepest;
    return worst;
  }

  double target() const {
    return std::max((hessian_.iterative ? 1e-3 : 1e-13) * first_residual_, rounding_);
  }

  /// Returns the size of the move.
  double minimise_along(Index j) {
    const TermPenalty& penalty = penalties_[j];
    const double y = y_[j];
    const bool pinned = penalty.pinned(y);
    if (pinned && penalty.nearest_slope(y, -slope_[j]) == -slope_[j]) return 0;
    // A short move is found as a move, since the difference of two positions would lose its digits.
    double move =
        pinned && y == 0 ? HUGE_VAL : -(slope_[j] + penalty.slope(y)) / (1 + penalty.curvature(y));
    if (std::abs(move) < 0.01 * target()) return 0;
    if (std::abs(move) < 0.01 * std::abs(y) && penalty.clamp(y + move) == y + move) {
      y_[j] += move;
    } else {
      y_[j] = penalty.proximal(y - slope_[j], 1);
      move = y_[j] - y;
    }
    movement_[j] += move;
    add_scaled(slope_.data(), move, hessian_.column(j), size_);
    return std::abs(move);
  }

  /// Returns the largest move.
  double sweep() {
    double largest = 0;
    for (Index j = 0; j < size_; ++j) largest = std::max(largest, minimise_along(j));
    return largest;
  }

  /// Returns false once a factorisation looks cheaper, or unless it is `brief`, dozens of them.
  bool descend_coordinates(bool brief) {
    constexpr int kWindow = 4;
    double earlier = HUGE_VAL;
    for (int sweeps = 1;; ++sweeps) {
      const double largest = sweep();
      if (largest <= 4 * target() && residual() <= target()) return true;
      if (sweeps % kWindow != 0) continue;
      const auto active = static_cast<double>(
          std::ranges::count_if(std::views::iota(Index{0}, size_),
                                [&](Index j) { return !penalties_[j].pinned(y_[j]); }));
      // More active terms than the rank allows leave slowly, and then descent speeds up.
      const double budget = brief ? 16 + active / 20 : (has_power_ ? 30 : 80) + active / 2;
      const double needed = kWindow * std::log(target() / largest) / std::log(largest / earlier);
      if (sweeps > budget || !std::isfinite(largest) ||
          (sweeps > budget / 5 && !(largest < earlier && needed <= 2 * budget)))
        return false;
      earlier = largest;
    }
  }

  /// Each round minimises the objective plus ‖y − centre‖² / 2σ, and then σ grows.
  void follow_proximal_points() {
    constexpr int kMaxRounds = 60;
    double max_sigma = 1e14;
    double& sigma = solver_.sigma_;
    sigma = is_ridge_
                ? std::min(1e7 / std::ranges::min(penalties_, {}, &TermPenalty::lp).lp, max_sigma)
                : std::max(sigma / 1000, 10.0);
    double best = first_residual_;
    for (int round = 0, idle = 0; round < kMaxRounds && idle < 4 && solver_.problem_.proceed(0);
         ++round) {
      const SeparablePoint start{y_, slope_, movement_};
      const std::optional<int> steps = solve_round(sigma);
      const double left = residual();
      if (left <= target() || !std::isfinite(left)) return;
      if (steps == kMaxRoundSteps && left > best / 2) {  // An unfinished round can be anywhere.
        std::tie(y_, slope_, movement_) = std::tie(start.position, start.slope, start.movement);
        sigma /= best < first_residual_ ? 4 : 1000;
        continue;
      }
      if (!steps) max_sigma = sigma / 10;  // The matrix's own rounding shows.
      idle = left < best / 2 || sigma < max_sigma ? 0 : idle + 1;
      best = std::min(best, left);
      sigma = std::min(max_sigma, sigma * (steps <= 2 ? 100 : steps <= 10 ? 10 : 3));
    }
  }

  /// Solves y = prox(centre − σ × slope(y)) by Newton's method, which also minimises the round's
  /// dual. Returns the count of steps, or nothing if a system could not be factorised.
  std::optional<int> solve_round(double sigma) {
    centre_ = y_;
    Vector mapped = mapped_at({}, 0, sigma);
    for (int steps = 0; steps < kMaxRoundSteps; ++steps) {
      std::vector<Index> active;
      Vector shift;
      Vector direction(size_);
      double violation = 0;
      double travelled = 0;
      for (Index j = 0; j < size_; ++j) {
        const double curvature = penalties_[j].pinned(mapped[j])
                                     ? HUGE_VAL
                                     : 1 / sigma + penalties_[j].curvature(mapped[j]);
        direction[j] = mapped[j] - y_[j];
        violation = std::max(violation, std::abs(direction[j]) * std::min(curvature, 1.0));
        travelled = std::max(travelled, std::abs(y_[j] - centre_[j]));
        if (curvature > 1e14) continue;
        active.push_back(j);
        shift.push_back(curvature);
      }
      if (steps > 0 && violation <= std::max(0.1 * travelled / sigma, target() / 2)) return steps;
      if (!add_newton_step(active, shift, direction)) return std::nullopt;

      const Vector change = hessian_.times(direction);
      const double length = search_line(direction, change, sigma, mapped);
      go_along(direction, change, length);
      if (length == 0) return steps;
    }
    return kMaxRoundSteps;
  }

  /// Given prox − y, leaves the step. Inactive coordinates go straight to their prox.
  bool add_newton_step(std::span<const Index> active, const Vector& shift, Vector& direction) {
    if (active.empty()) return true;
    Vector right(active.size());
    for (std::size_t k = 0; k < active.size(); ++k)
      right[k] = std::exchange(direction[active[k]], 0) * shift[k];
    if (std::ranges::any_of(direction, [](double entry) { return entry != 0; })) {
      const Vector coupling = hessian_.times(direction);
      for (std::size_t k = 0; k < active.size(); ++k) right[k] -= coupling[active[k]];
    }
    const std::optional<double> condition = hessian_.solve(active, shift, right);
    if (!condition) return false;
    solver_.condition_ = *condition;
    for (std::size_t k = 0; k < active.size(); ++k) direction[active[k]] = right[k];
    return true;
  }

  Vector mapped_at(const Vector& change, double length, double sigma) const {
    Vector mapped(size_);
    for (Index j = 0; j < size_; ++j)
      mapped[j] = penalties_[j].proximal(
          centre_[j] - sigma * (length == 0 ? slope_[j] : slope_[j] + length * change[j]), sigma);
    return mapped;
  }

  /// The dual's derivative along the step rises steadily. Leaves `mapped` at the length returned.
  double search_line(const Vector& direction, const Vector& change, double sigma,
                     Vector& mapped) const {
    const auto derivative = [&](double length) {
      double sum = 0;
      for (Index j = 0; j < size_; ++j)
        sum += change[j] * (y_[j] - mapped[j] + length * direction[j]);
      return sum;
    };
    const double first = derivative(0);
    return find_step_length(first, [&](double length) {
      mapped = mapped_at(change, length, sigma);
      const double here = derivative(length);
      return LinePoint{here, !(first < 0) || here <= -0.1 * first};
    });
  }

  SeparableSolver& solver_;
  SlopeHessian& hessian_;
  std::span<const TermPenalty> penalties_;
  Index size_;
  Vector& y_;
  Vector& slope_;
  Vector& movement_;
  bool is_ridge_ = true;    ///< On every term, with no bound.
  bool has_power_ = false;  ///< Between 1 and 2.
  bool has_bounds_ = false;
  Vector centre_;
  double first_residual_ = 0;
  double rounding_ = 0;
};

void SeparableSolver::minimise(SlopeHessian& hessian, std::span<const TermPenalty> penalties,
                               SeparablePoint& point) {
  Solve(*this, hessian, penalties, point).run();
}

}  // namespace talweg
