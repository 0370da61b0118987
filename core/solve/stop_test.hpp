#pragma once

#include "core/solve/optimum.hpp"

namespace talweg {

/// About the 2-norm, over the rows, of what some coefficients add to the margins.
double length_of(const ExtendedVector& vector, const std::vector<double>& norms);

/// What a step, beside the one before it, says of the iterate.
struct Convergence {
  bool finite = false;
  bool closed = false;     ///< The gap is within the tolerance.
  bool polished = false;   ///< So will the coefficients be, after this step.
  bool at_floor = false;   ///< The gap is no more than rounding puts there.
  bool stagnant = false;   ///< The step is not much shorter than the last.
  bool stalled = false;    ///< Stagnant with the gap open, though the model should be good by now.
  bool far = false;        ///< The step gains so much that it changes the curvature too.
  double gap_ratio = NAN;  ///< To the last gap, if there is a like one.
  double loss_rounding = 0;   ///< A change in the loss that may be only rounding.
  bool loss_cancels = false;  ///< So near a perfect fit that the loss has under seven digits.
  bool exact_fit = false;     ///< Even in double-double, the loss is only rounding.
};

class StopTest {
 public:
  /// For the optimum's iterate, whose penalty it has.
  Convergence measure(const Optimum& optimum, const Step& step);
  /// The next step will be in other arithmetic, and is not to be compared with the last.
  void forget_next() { forgets_ = true; }

 private:
  double last_length_ = NAN;
  double last_gap_ = NAN;
  Arithmetic last_arithmetic_ = Arithmetic::float64;
  bool forgets_ = false;
  double least_gap_ = HUGE_VAL;
  int idle_steps_ = 0;  ///< Since the gap last halved.
};

}  // namespace talweg
