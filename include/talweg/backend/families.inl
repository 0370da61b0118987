// One struct for each loss. Like penalties.inl and step_rule.inl, this file is unguarded: it is
// included after defining `Real` (a vector of doubles, or one double), its arithmetic and
// comparisons, and constant, load, store, mul_add, select, any, magnitude, with_sign, larger,
// smaller, exponential, logarithm and log_one_plus.
//
// family.hpp says what each member means.

struct LossTerms {
  Real value;
  Real slope;      ///< ∂ℓ/∂η
  Real curvature;  ///< ∂²ℓ/∂η²
};

inline constexpr double kTwoPi = 6.283185307179586;

/// log Γ(x + 1) − x log x + x, for x above 0. Stirling's series has none of that cancellation.
TALWEG_SHARED double log_factorial_excess(double x) {
  double raised = x;
  double product = 1;
  while (raised < 16) product *= ++raised;
  const double u = 1 / (raised * raised);
  const double series =
      (1.0 / 12 - u * (1.0 / 360 - u * (1.0 / 1260 - u * (1.0 / 1680 - u / 1188)))) / raised;
  if (raised == x) return log(kTwoPi * x) / 2 + series;
  return (raised + 0.5) * log(raised) - x * log(x) - (raised - x) + log(sqrt(kTwoPi) / product) +
         series;
}

/// What the losses of the residual η − y have in common.
struct ResidualLoss {
  static TALWEG_SHARED bool admits(double) { return true; }
  static TALWEG_SHARED double link(double mean) { return mean; }
  static TALWEG_SHARED double mean(double margin) { return margin; }
  static TALWEG_SHARED int open_side(double) { return 0; }
  static TALWEG_SHARED double deviance(double margin, double target) {
    return (margin - target) * (margin - target);
  }
  static TALWEG_SHARED double pearson(double margin, double target) {
    return deviance(margin, target);
  }
  static TALWEG_SHARED double saturated(double, double weight, double dispersion) {
    return -log(kTwoPi * dispersion / weight) / 2;
  }
};

struct SquaredLoss : ResidualLoss {
  static constexpr FamilyTraits kTraits{
      .of_residual = true, .quadratic = true, .dispersion = Dispersion::estimated};

  static TALWEG_SHARED LossTerms at(Real margin, Real target, double = 0) {
    const Real residual = margin - target;
    return {constant(0.5) * residual * residual, residual, constant(1)};
  }
};

struct HuberLoss : ResidualLoss {
  static constexpr FamilyTraits kTraits{
      .of_residual = true, .has_delta = true, .dispersion = Dispersion::undefined};

  static TALWEG_SHARED LossTerms at(Real margin, Real target, double delta) {
    const Real residual = margin - target;
    const Real size = magnitude(residual);
    const Real limit = constant(delta);
    const Real clipped = smaller(size, limit);
    // Beyond δ the curvature is 0. A trace of it keeps Newton's step finite where few rows are
    // inside.
    return {clipped * mul_add(constant(-0.5), clipped, size), with_sign(clipped, residual),
            select(size > limit, constant(1e-4) * limit / larger(size, limit), constant(1))};
  }
};

struct LogisticLoss {
  static constexpr FamilyTraits kTraits{
      .max_curvature = 0.25,
      .targets = Targets::labels,
      .range = "0 or 1",
      .degenerate = "every row has the same label",
      .separated = "some rows of one label from all rows of the other",
      .ratio = "odds"};

  static TALWEG_SHARED LossTerms at(Real margin, Real target, double = 0) {
    const Real one = constant(1);
    // Only the smaller of e^η and e^−η is formed, so no margin overflows.
    const Real odds = exponential(constant(0) - magnitude(margin));
    const Real likely = one / (one + odds);
    const Real unlikely = odds * likely;
    const auto positive = margin > constant(0);
    const Real wrong = select(positive, one - target, target);
    const Real excess = wrong * likely - (one - wrong) * unlikely;
    return {mul_add(wrong, magnitude(margin), log_one_plus(odds)),
            select(positive, excess, constant(0) - excess), likely * unlikely};
  }

  static TALWEG_SHARED bool admits(double target) { return target == 0 || target == 1; }
  static TALWEG_SHARED double link(double mean) { return log(mean / (1 - mean)); }
  static TALWEG_SHARED double mean(double margin) { return 1 / (1 + exp(-margin)); }
  static TALWEG_SHARED int open_side(double target) { return target == 1 ? 1 : -1; }
  static TALWEG_SHARED double deviance(double margin, double target) {
    return 2 * ((margin > 0 ? 1 - target : target) * fabs(margin) + log1p(exp(-fabs(margin))));
  }
  static TALWEG_SHARED double pearson(double margin, double target) {
    return exp(target == 1 ? -margin : margin);
  }
  static TALWEG_SHARED double saturated(double, double, double) { return 0; }
};

struct PoissonLoss {
  static constexpr FamilyTraits kTraits{
      .max_curvature = HUGE_VAL,
      .targets = Targets::counts,
      .range = "0 or more",
      .degenerate = "every count is 0",
      .separated = "some rows whose counts are all 0 from the rest",
      .ratio = "rate"};

  static TALWEG_SHARED LossTerms at(Real margin, Real target, double = 0) {
    const Real mean = exponential(margin);
    return {mean - target * margin, mean - target, mean};
  }

  static TALWEG_SHARED bool admits(double target) { return target >= 0 && target < HUGE_VAL; }
  static TALWEG_SHARED double link(double mean) { return log(mean); }
  static TALWEG_SHARED double mean(double margin) { return exp(margin); }
  static TALWEG_SHARED int open_side(double target) { return target == 0 ? -1 : 0; }
  static TALWEG_SHARED double deviance(double margin, double target) {
    return 2 * fmax(0.0, exp(margin) - target + (target > 0 ? target * (log(target) - margin) : 0));
  }
  static TALWEG_SHARED double pearson(double margin, double target) {
    const double mean = exp(margin);
    return target == 0 ? mean : (target - mean) * (target - mean) / mean;
  }
  static TALWEG_SHARED double saturated(double target, double weight, double) {
    return target > 0 ? -weight * log_factorial_excess(target) : 0;
  }
};

/// A row's terms times its weight. Weight 0 gives exact zeros, whatever the row holds.
TALWEG_SHARED LossTerms weighted_loss(const LossFunction& loss, Real margin, Real target,
                                      Real weight) {
  const Real zero = constant(0);
  const auto counted = weight > zero;
  margin = select(counted, margin, zero);
  target = select(counted, target, zero);
  LossTerms terms{zero, zero, zero};
  TALWEG_WITH_FAMILY(loss.kind, terms = F::at(margin, target, loss.delta));
  return {weight * terms.value, weight * terms.slope, weight * terms.curvature};
}
