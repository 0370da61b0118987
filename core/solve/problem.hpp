#pragma once

#include <limits>

#include "core/base/stopwatch.hpp"
#include "core/dataset/executor.hpp"
#include "core/objective/penalty.hpp"
#include "core/objective/sparse_columns.hpp"
#include "talweg/design.hpp"

namespace talweg {

inline constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
/// The rounding error of a few double-double operations.
inline constexpr double kExtendedEpsilon = 1e-31;

/// More terms than rows, so that it pays to work with the rows' cross products.
inline bool is_wide(const Design& design) {
  return !design.stream && design.terms.size() > std::max<Index>(design.rows.columns.rows, 64) &&
         !design.terms.chain();
}

/// One fit's inputs, checked, and the CPU's passes over its rows. Those add up all blocks and
/// ranks.
struct Problem {
  /// Throws InputError for weights that are negative, not finite or all zero, and for a target
  /// outside the loss's range.
  Problem(const Design& fitted, const FitOptions& chosen, Executor& runner);

  /// For rows that have been checked and counted.
  Problem(const Design& fitted, const FitOptions& chosen, Executor& runner, Index rows,
          double weight)
      : design(fitted),
        options(chosen),
        executor(runner),
        penalty{chosen.lambda, chosen.p, chosen.l1_ratio},
        used_rows(rows),
        total_weight(weight) {}

  const Design& design;
  const FitOptions& options;
  Executor& executor;
  Penalty penalty;  ///< The options', until a path changes it.
  bool on_path = false;
  Stopwatch clock;
  Index used_rows = 0;  ///< Those with a weight above zero.
  double total_weight = 0;
  double least_weight = 1;

  /// All the rows, unless they are `streamed()`. Then it only shows their columns and precision.
  const RowBlock& rows() const { return design.rows; }
  bool streamed() const { return design.stream != nullptr; }
  Ranks* ranks() const { return design.ranks(); }
  HostBackend& host() const { return executor.host(); }
  /// No rank uses a GPU.
  bool on_host() const;
  Index size() const { return design.terms.size(); }

  /// Σ w ℓ divided by this is the loss in J.
  double divisor() const { return options.reduction == Reduction::mean ? total_weight : 1; }

  /// A double-double pass costs less than a tenth of a millisecond.
  bool tiny() const { return design.row_count() * size() <= 32768; }

  bool wide() const { return is_wide(design); }

  /// A direction that is this small, relative to the numbers it was made from, is rounding.
  double rank_tolerance() const;

  /// Reports progress. Returns false if the caller wants to stop.
  bool proceed(Index steps, Index total_steps = 0, bool can_fast_forward = false) const {
    return !options.on_progress ||
           options.on_progress({steps, total_steps, clock.seconds(), can_fast_forward});
  }

  /// Throws InputError, naming the row and column, if a value is not finite.
  void require_finite() const;

  /// Adds up pass(block).
  Audit add_up(Index count, const std::function<Audit(const RowBlock&)>& pass) const;

  /// As in HostBackend. `by_row` must be empty if the rows are streamed.
  Audit audit(const Basis& basis, LossFunction loss, std::span<const DoubleDouble> weights,
              Arithmetic arithmetic, std::span<double> by_row = {}) const;
  ExtendedVector extended_gram(const Basis& basis) const;
};

}  // namespace talweg
