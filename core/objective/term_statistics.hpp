#pragma once

namespace talweg {

/// What the penalty and the rank decision need to know of one monomial.
struct TermStatistics {
  /// sⱼ in the monomial's units. It is 0 for the intercept, and positive for all others.
  double scale = 0;
  /// It varies by no more than rounding, so its coefficient is 0.
  bool constant = false;
  /// The weighted mean of what the solver's slope multiplies, and the SD about that. Without an
  /// intercept, the mean counts as 0.
  double mean = 0;
  double sd = 0;
  double rms = 0;   ///< Of the monomial itself.
  double norm = 0;  ///< Of *basis* term j, over the rows.
  /// How many times larger than their variation its columns' values are.
  double offset = 1;
  /// Its coefficient stays where it starts, as those of a multinomial's baseline do.
  bool fixed = false;
};

}  // namespace talweg
