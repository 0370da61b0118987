#pragma once

#include "core/formula/expression.hpp"
#include "talweg/model.hpp"

namespace talweg {

/// A logarithm or square root that is a model's whole target, as in log(price).
struct TargetTransform {
  /// Unset if the target is no such thing.
  static std::optional<TargetTransform> of(const Model& model);
  /// Unset if the target is a column already. Throws InputError if it cannot be undone.
  static std::optional<TargetTransform> to_undo(const Model& model);

  bool root() const { return log_base == 0; }

  /// The value whose transform this is, and so the median at that margin.
  double undo(double margin) const;
  /// The mean of undo(margin + e) over the training residuals e.
  double mean(double margin) const;
  /// One residual's part in the smearing.
  Smearing smear(double residual) const;

  const Expression* argument = nullptr;  ///< What the predictions are then of.
  double log_base = 0;                   ///< The natural logarithm of the base.
  bool one_plus = false;
  Smearing smearing;
};

/// What the predictions are of, unless that is a column.
std::string units_notice(const Model& model, bool original_units);

}  // namespace talweg
