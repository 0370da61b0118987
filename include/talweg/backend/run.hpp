#pragma once

#include <vector>

#include "talweg/backend/family.hpp"
#include "talweg/matrix_view.hpp"

namespace talweg {

enum class RunState { running, small_gradient, small_change, diverged };

/// Overflow is looked for at multiples of this step count, so burst length changes no result.
inline constexpr Index kSettleInterval = 1024;

/// A run minimises  Σᵢ wᵢ ℓᵢ + Σⱼ (l1ⱼ |βⱼ| + lpⱼ |βⱼ|ᵖ / p).  Core folds the reduction into the
/// step and the penalty, so backends know only sums.
struct StepRule {
  double step = 0;
  double p = 2;
  bool proximal = false;      ///< False only for ridge or no penalty, which join the gradient.
  double stop_gradient = -1;  ///< On the gradient's norm. Negative means never.
  double stop_change = -1;    ///< On one step's change in what is watched. Negative means never.
  bool watches_objective = false;  ///< Otherwise it watches √(Σ w ℓ).
};

struct RunProgress {
  Index steps = 0;
  RunState state = RunState::running;
  double watched = 0;  ///< What `stop_change` watches, before the last step.
};

/// All that is needed to start or resume one descent, on any backend.
struct Run {
  StepRule rule;
  RunProgress progress;
  std::vector<double> coefficients;
  std::vector<double> l1;  ///< Parallel to `coefficients`.
  std::vector<double> lp;  ///< Parallel to `coefficients`.
};

}  // namespace talweg
