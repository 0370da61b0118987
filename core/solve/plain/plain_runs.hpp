#pragma once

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

  /// With no step, it takes 1 / L.
  PlainRun prepare(const Penalty& penalty, std::optional<double> step);

  /// As `descend`.
  bool advance(std::span<Run> runs, Index total_steps, const std::function<bool(Index)>& proceed);

  /// The CPU's pass over the rows.
  RowTotals totals_at(std::span<const double> weights) const;
  /// Σ w ℓ plus the run's penalty.
  static double objective(const Run& run, const RowTotals& totals);
  /// Its weights overflowed, or with a loss that has no known limit on the step, it lost ground.
  bool diverged(const Run& run) const;

 private:
  void make_quadratic();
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
  std::unique_ptr<Resident> resident_;
  const Backend* resident_on_ = nullptr;
  std::vector<double> last_ridge_;
  double last_curvature_ = 0;
};

}  // namespace talweg
