#pragma once

#include "core/solve/directions/local_model.hpp"

namespace talweg {

/// What moving the state along a direction does to the rows' margins.
struct Drift {
  /// The largest change toward a side on which a row's loss keeps falling.
  double helpful = 0;
  /// The largest of any other change. If there is none, the loss falls for ever along it.
  double harmful = 0;
};

Drift drift_along(const Problem& problem, const Frame& frame, const ExtendedVector& direction);

/// A bound on any margin's change, from the statistics alone.
double most_drift(const Problem& problem, const Frame& frame, const ExtendedVector& direction);

}  // namespace talweg
