#pragma once

#include <cstdint>

#include "core/base/vector.hpp"
#include "core/objective/objective.hpp"

namespace talweg {

/// Rows for which the interior-point method keeps variables of their own, in the host's memory.
struct HeldPart {
  Design design;
  /// That of the other rows' loss, which is linear while each stays on its side of the fit. It is
  /// by the basis's coefficients, and is empty if no rows are left out.
  ExtendedVector fixed_gradient;
};

/// The pinball loss of a residual t − η.
inline double pinball(double residual, double quantile) {
  return scalar::QuantileLoss::deviance(0, residual, {.shape = quantile});
}

/// Chooses among a problem's rows, by passes of the CPU.
class RowScreen {
 public:
  /// It counts its passes with `cpu`.
  RowScreen(const Objective& objective, Executor& cpu);

  /// It borrows the rows.
  HeldPart all() {
    sides_.clear();
    return {design_};
  }
  /// A copy of about that many, with weights that add up as all the rows' do.
  HeldPart sample(Index count) const;
  /// A copy of those within `radius` of the fit, and of any that `check` has found since. A row of
  /// high leverage is near from farther off: from as far as a `rougher` fit is, in that row.
  HeldPart near(const ExtendedVector& coefficients, double radius, const ExtendedVector& rougher);

  struct Loss {
    double total = 0;
    /// What the rows that were left out, and have since crossed the fit, add to their linear loss.
    double crossed = 0;
  };
  Loss check(const ExtendedVector& coefficients);

 private:
  enum class Side : std::int8_t { held, above, below };

  const Objective& objective_;
  Executor& cpu_;
  Design design_;
  std::vector<Side> sides_;  ///< Of this process's rows, once some are left out.
};

/// Visits each block of this process with its first row's number and its margins, as Row has them.
void for_each_margin(const Design& design, Backend& cpu, const Point& point,
                     const std::function<void(const RowBlock&, Index, const Vector&)>& visit);

}  // namespace talweg
