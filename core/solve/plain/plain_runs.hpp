#pragma once

#include "core/base/rounding.hpp"
#include "core/solve/optimum.hpp"

namespace talweg {

/// A plain run, with what users are told of its step.
struct PlainRun {
  Run run;
  double step = 0;
  std::optional<double> stable_step;

  /// Known beforehand: a step just over the limit would look calm for 10⁵ steps.
  bool unstable() const { return stable_step && step > *stable_step * (1 + 4 * kEpsilon); }
};

/// Sets up textbook runs on one problem's terms as written, and takes their steps as a batch.
class PlainRuns {
 public:
  explicit PlainRuns(const Problem& problem);

  /// For the problem's own penalty. A small gradient does not mean that it is near.
  const Optimum& optimum() const { return optimum_; }
  const std::vector<double>& best() const { return best_; }
  double least_loss() const { return least_loss_; }
  LossFunction loss() const { return loss_; }
  bool from_gram() const { return from_gram_; }

  /// With no step, it takes 1 / L.
  PlainRun prepare(const Penalty& penalty, std::optional<double> step);

  /// As `advance_in_bursts`.
  bool advance(std::span<Run> runs, Index total_steps, const std::function<bool(Index)>& proceed);

  /// Throws Rejection unless the CPU bears out a GPU's steps so far. All ranks call it together.
  void verify();

  RowTotals totals_at(std::span<const double> coefficients) const;
  /// Σ w ℓ plus the run's penalty.
  static double objective(const Run& run, const RowTotals& totals);
  /// Its coefficients overflowed, or with a loss that has no known limit on the step, it lost
  /// ground.
  bool diverged(const Run& run) const;

 private:
  void make_quadratic();
  void advance_from_gram(std::span<Run> runs, Index steps);
  bool replays(const Run& before, const Run& after) const;
  double largest_curvature(std::span<const double> ridge);

  const Problem& problem_;
  Index size_;
  bool from_gram_;
  std::vector<double> start_;
  Optimum optimum_;
  std::vector<double> best_;
  double least_loss_;
  LossFunction loss_;
  Quadratic quadratic_;
  std::unique_ptr<ResidentQuadratic> resident_;
  const Backend* resident_on_ = nullptr;
  std::size_t bursts_ = 0;
  bool rejected_ = false;
  std::vector<double> last_ridge_;
  double last_curvature_ = 0;
};

}  // namespace talweg
