#pragma once

#include <algorithm>
#include <cmath>

namespace talweg {

struct LinePoint {
  double derivative;  ///< Not finite where the function overflows or is undefined.
  bool acceptable;    ///< The function has fallen enough.
};

/// A length in [0, 1] along a step on which a function starts with the derivative `first`: 1 if
/// that is acceptable, or else near the minimum. Its last call of `visit` is with that length.
template <class Visit>
double find_step_length(double first, Visit visit) {
  constexpr int kMaxTrials = 60;
  LinePoint point = visit(1.0);
  if (point.acceptable) return 1;
  double low = 0;
  double high = 1;
  double low_derivative = first;
  double high_derivative = point.derivative;
  for (int trial = 0; trial < kMaxTrials && high - low > 1e-4 * high; ++trial) {
    const double secant = low_derivative / (low_derivative - high_derivative);
    const double share = secant > 0 && secant < 1 ? secant : 0;
    const double length = low + (high - low) * (low == 0 ? std::clamp(share, 0.1, 0.5)
                                                         : std::clamp(share, 0.25, 0.75));
    point = visit(length);
    if (point.acceptable && std::abs(point.derivative) <= -0.25 * first) return length;
    if (point.acceptable && point.derivative < 0) {
      low = length;
      low_derivative = point.derivative;
    } else {
      high = length;
      high_derivative = point.derivative;
    }
  }
  visit(low);
  return low;
}

}  // namespace talweg
