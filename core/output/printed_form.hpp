#pragma once

#include "talweg/fit.hpp"

namespace talweg {

/// A fit as a sum over products of (column − centre), in which little cancels.
struct CentredForm {
  /// Each `shift` is a centre, and each `scale` is 1. The intercept is first, if there is one.
  std::vector<Term> terms;
  std::vector<std::string> names;
  std::vector<double> coefficients;
  int digits = 0;
  /// Each power has a centre of its own, as at a degree too high for one centre to serve.
  bool newton = false;
};

/// What must be printed for a reader to get the fit's predictions back, in float64.
struct PrintedForm {
  int digits = 0;                      ///< Significant digits for Fit::coefficients.
  std::optional<CentredForm> centred;  ///< Set where those cancel too much for any to be enough.
  /// About how far off the predictions still are, if even the model's own terms cancel too much.
  std::optional<double> error;
};

/// The predictions come back to about 1e-6 of the target's spread, or 1e-4 of the RMSE if that is
/// less. The fit must have coefficients.
PrintedForm printed_form(const Fit& fit);

}  // namespace talweg
