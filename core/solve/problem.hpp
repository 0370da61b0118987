#pragma once

#include <limits>

#include "core/solve/executor.hpp"
#include "core/stopwatch.hpp"
#include "talweg/design.hpp"

namespace talweg {

inline constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
/// The rounding error of a few double-double operations.
inline constexpr double kExtendedEpsilon = 1e-31;

/// One fit's inputs, checked, and what every stage needs to know of them.
struct Problem {
  /// Throws InputError for weights that are negative, not finite or all zero.
  Problem(const Design& fitted, const FitOptions& chosen, Executor& runner);

  const Design& design;
  const FitOptions& options;
  Executor& executor;
  Stopwatch clock;
  Index used_rows;  ///< Those with a weight above zero.
  double total_weight;

  const RowBlock& rows() const { return design.rows; }
  HostBackend& host() const { return executor.host(); }
  Index size() const { return design.terms.size(); }

  /// Σ w ℓ divided by this is the loss in J.
  double divisor() const { return options.reduction == Reduction::mean ? total_weight : 1; }

  /// A double-double pass costs less than a tenth of a millisecond.
  bool tiny() const { return rows().columns.rows * size() <= 32768; }

  /// A direction that is this small, relative to the numbers it was made from, is rounding.
  double rank_tolerance() const;

  /// Reports progress. Returns false if the caller wants to stop.
  bool proceed(Index steps, Index total_steps = 0, bool can_fast_forward = false) const {
    return !options.on_progress ||
           options.on_progress({steps, total_steps, clock.seconds(), can_fast_forward});
  }

  /// Throws InputError, naming the row and column, if a value is not finite.
  void require_finite() const;
};

}  // namespace talweg
