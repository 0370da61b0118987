// One struct for each loss. Like penalties.inl and step_rule.inl, this file is unguarded: it is
// included after defining `Real` (a vector of doubles, or one double), its arithmetic and
// comparisons, and constant, load, store, mul_add, select, any, magnitude, with_sign, larger,
// smaller, exponential, exp_minus_one, logarithm and log_one_plus.
//
// family.hpp says what each member means.

struct LossTerms {
  Real value;
  Real slope;      ///< ∂ℓ/∂η
  Real curvature;  ///< ∂²ℓ/∂η²
};

struct ShapeScore {
  double slope = 0;
  double curvature = 0;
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

/// ψ(x) − log x and its derivative, where ψ is the digamma function, for x above 0.
TALWEG_SHARED ShapeScore digamma_excess(double x) {
  ShapeScore sum;
  double raised = x;
  while (raised < 16) {
    const double inverse = 1 / raised++;
    sum = {sum.slope - inverse, sum.curvature + inverse * inverse};
  }
  const double v = 1 / raised;
  const double u = v * v;
  return {sum.slope + log(raised / x) - v / 2 -
              u * (1.0 / 12 - u * (1.0 / 120 - u * (1.0 / 252 - u * (1.0 / 240 - u / 132)))),
          sum.curvature + (v - 1 / x) + u * (0.5 + v * (1.0 / 6 - u * (1.0 / 30 - u / 42)))};
}

/// log(a / b), given a − b, which keeps its digits where the two are close.
TALWEG_SHARED Real log_ratio(Real a, Real b, Real difference) {
  return with_sign(log_one_plus(magnitude(difference) / smaller(a, b)), difference);
}

struct FixedShape {
  static TALWEG_SHARED ShapeScore shape_score(double, double, const LossFunction&) { return {}; }
};

/// What the losses of the residual η − y have in common.
struct ResidualLoss : FixedShape {
  static TALWEG_SHARED bool admits(double, const LossFunction&) { return true; }
  static TALWEG_SHARED double link(double mean) { return mean; }
  static TALWEG_SHARED double mean(double margin) { return margin; }
  static TALWEG_SHARED int open_side(double) { return 0; }
  static TALWEG_SHARED double deviance(double margin, double target, const LossFunction&) {
    return (margin - target) * (margin - target);
  }
  static TALWEG_SHARED double pearson(double margin, double target, const LossFunction& loss) {
    return deviance(margin, target, loss);
  }
  static TALWEG_SHARED double saturated(double, double weight, double dispersion,
                                        const LossFunction&) {
    return -log(kTwoPi * dispersion / weight) / 2;
  }
};

struct SquaredLoss : ResidualLoss {
  static constexpr FamilyTraits kTraits{
      .of_residual = true, .quadratic = true, .dispersion = Dispersion::estimated};

  static TALWEG_SHARED LossTerms at(Real margin, Real target, const LossFunction& = {}) {
    const Real residual = margin - target;
    return {constant(0.5) * residual * residual, residual, constant(1)};
  }
};

struct HuberLoss : ResidualLoss {
  static constexpr FamilyTraits kTraits{
      .of_residual = true, .has_delta = true, .dispersion = Dispersion::undefined};

  static TALWEG_SHARED LossTerms at(Real margin, Real target, const LossFunction& loss) {
    const Real residual = margin - target;
    const Real size = magnitude(residual);
    const Real limit = constant(loss.delta);
    const Real clipped = smaller(size, limit);
    // Beyond δ the curvature is 0. A trace of it keeps Newton's step finite where few rows are
    // inside.
    return {clipped * mul_add(constant(-0.5), clipped, size), with_sign(clipped, residual),
            select(size > limit, constant(1e-4) * limit / larger(size, limit), constant(1))};
  }
};

/// The shape is the quantile τ. Its deviance is the pinball loss itself.
struct QuantileLoss : ResidualLoss {
  static constexpr FamilyTraits kTraits{.of_residual = true,
                                        .has_delta = true,
                                        .has_corner = true,
                                        .dispersion = Dispersion::undefined};

  /// 2δ times the pinball loss, with its corner rounded over ±δ: Huber's loss, tilted.
  static TALWEG_SHARED LossTerms at(Real margin, Real target, const LossFunction& loss) {
    const LossTerms even = HuberLoss::at(margin, target, loss);
    const Real tilt = constant((1 - 2 * loss.shape) * loss.delta);
    return {mul_add(tilt, mul_add(constant(0.5), tilt, margin - target), even.value),
            even.slope + tilt, even.curvature};
  }

  static TALWEG_SHARED double deviance(double margin, double target, const LossFunction& loss) {
    return (target - margin) * (target > margin ? loss.shape : loss.shape - 1);
  }
};

/// Its target is a label of 0 or 1, or the share of some trials, whose count is the row's weight.
/// With more labels, multinomial.hpp takes over.
struct LogisticLoss : FixedShape {
  static constexpr FamilyTraits kTraits{
      .max_curvature = 0.25,
      .targets = Targets::labels,
      .range = "from 0 to 1",
      .degenerate = "every row has the same label",
      .separated = "some rows of one label from all rows of the other",
      .ratio = "odds"};

  static TALWEG_SHARED LossTerms at(Real margin, Real target, const LossFunction& = {}) {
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

  static TALWEG_SHARED bool admits(double target, const LossFunction& loss) {
    return target >= 0 &&
           (loss.labels == 0 ? target <= 1 : target < loss.labels && target == floor(target));
  }
  static TALWEG_SHARED double link(double mean) { return log(mean / (1 - mean)); }
  static TALWEG_SHARED double mean(double margin) { return 1 / (1 + exp(-margin)); }
  static TALWEG_SHARED int open_side(double target) {
    return target == 1 ? 1 : target == 0 ? -1 : 0;
  }
  static TALWEG_SHARED double deviance(double margin, double target, const LossFunction&) {
    const double loss =
        (margin > 0 ? 1 - target : target) * fabs(margin) + log1p(exp(-fabs(margin)));
    if (open_side(target) != 0) return 2 * loss;
    return 2 * fmax(0.0, loss + target * log(target) + (1 - target) * log1p(-target));
  }
  static TALWEG_SHARED double pearson(double margin, double target, const LossFunction&) {
    if (open_side(target) != 0) return exp(target == 1 ? -margin : margin);
    const double residual = target * exp(-margin / 2) - (1 - target) * exp(margin / 2);
    return residual * residual;
  }
  static TALWEG_SHARED double saturated(double target, double trials, double, const LossFunction&) {
    if (open_side(target) != 0) return 0;
    return log_factorial_excess(trials) - log_factorial_excess(trials * target) -
           log_factorial_excess(trials * (1 - target));
  }
};

/// What the losses of a mean e^η have in common.
struct LogLink : FixedShape {
  static TALWEG_SHARED bool admits(double target, const LossFunction&) {
    return target >= 0 && target < HUGE_VAL;
  }
  static TALWEG_SHARED double link(double mean) { return log(mean); }
  static TALWEG_SHARED double mean(double margin) { return exp(margin); }
  static TALWEG_SHARED int open_side(double target) { return target == 0 ? -1 : 0; }
};

struct PoissonLoss : LogLink {
  static constexpr FamilyTraits kTraits{
      .max_curvature = HUGE_VAL,
      .targets = Targets::counts,
      .range = "0 or more",
      .degenerate = "every count is 0",
      .separated = "some rows whose counts are all 0 from the rest",
      .ratio = "rate"};

  static TALWEG_SHARED LossTerms at(Real margin, Real target, const LossFunction& = {}) {
    const Real mean = exponential(margin);
    return {mean - target * margin, mean - target, mean};
  }

  static TALWEG_SHARED double deviance(double margin, double target, const LossFunction&) {
    return 2 * fmax(0.0, exp(margin) - target + (target > 0 ? target * (log(target) - margin) : 0));
  }
  static TALWEG_SHARED double pearson(double margin, double target, const LossFunction&) {
    const double mean = exp(margin);
    return target == 0 ? mean : (target - mean) * (target - mean) / mean;
  }
  static TALWEG_SHARED double saturated(double target, double weight, double, const LossFunction&) {
    return target > 0 ? -weight * log_factorial_excess(target) : 0;
  }
};

/// For a loss that is half the unit deviance. These two are compiled only where Real is a double.
template <class F>
struct HalfDeviance : LogLink {
  static TALWEG_SHARED double deviance(double margin, double target, const LossFunction& loss) {
    const double half = F::at(margin, target, loss).value;
    return half < 0 ? 0 : 2 * half;
  }
  static TALWEG_SHARED double pearson(double margin, double target, LossFunction loss) {
    loss.expected = true;
    const auto terms = F::at(margin, target, loss);
    return terms.slope == 0 ? 0 : terms.slope / terms.curvature * terms.slope;
  }

 private:
  HalfDeviance() = default;
  friend F;
};

/// V(μ) = μ²
struct GammaLoss : HalfDeviance<GammaLoss> {
  static constexpr FamilyTraits kTraits{.canonical = false,
                                        .max_curvature = HUGE_VAL,
                                        .targets = Targets::amounts,
                                        .dispersion = Dispersion::estimated,
                                        .range = "above 0",
                                        .ratio = "mean"};

  static TALWEG_SHARED_LONG LossTerms at(Real margin, Real target, const LossFunction& loss) {
    const Real one = constant(1);
    const Real log_quotient = logarithm(select(target > constant(0), target, one)) - margin;
    const Real quotient = exponential(log_quotient);  // y / μ
    return {quotient - one - log_quotient, one - quotient, loss.expected ? one : quotient};
  }

  static TALWEG_SHARED bool admits(double target, const LossFunction&) {
    return target > 0 && target < HUGE_VAL;
  }
  static TALWEG_SHARED double saturated(double target, double weight, double dispersion,
                                        const LossFunction&) {
    return -weight * (log(dispersion) + log(target) + log_factorial_excess(1 / dispersion));
  }
};

/// V(μ) = μᵖ, for p from 1, which is Poisson's, to 2, which is the gamma's.
struct TweedieLoss : HalfDeviance<TweedieLoss> {
  static constexpr FamilyTraits kTraits{
      .canonical = false,
      .max_curvature = HUGE_VAL,
      .targets = Targets::amounts,
      .dispersion = Dispersion::estimated,
      .range = "0 or more (above 0 for a power of 2)",
      .degenerate = "every target is 0",
      .separated = "some rows whose targets are all 0 from the rest",
      .ratio = "mean"};

  /// With a = p − 1, b = 2 − p and u = log(y / μ), ℓ = μᵇ (eᵇᵘ (eᵃᵘ − 1) / a − (eᵇᵘ − 1) / b). The
  /// textbook's three terms would cancel as p nears either end.
  static TALWEG_SHARED_LONG LossTerms at(Real margin, Real target, const LossFunction& loss) {
    constexpr double kNearZero = 1e-20;
    const double a = loss.shape > 1 ? loss.shape - 1 : kNearZero;
    const double b = loss.shape < 2 ? 2 - loss.shape : kNearZero;
    const Real one = constant(1);
    const auto positive = target > constant(0);
    const Real u = select(positive, logarithm(select(positive, target, one)) - margin, constant(0));
    const Real by_a = exp_minus_one(constant(a) * u);
    const Real by_b = select(positive, exp_minus_one(constant(b) * u), constant(-1));
    const Real unit = exponential(constant(b) * margin);
    const Real quotient = (one + by_a) * (one + by_b);  // y / μ
    return {unit * ((one + by_b) * by_a * constant(1 / a) - by_b * constant(1 / b)),
            unit * (one - quotient),
            loss.expected ? unit : unit * mul_add(constant(a), quotient, constant(b))};
  }

  static TALWEG_SHARED bool admits(double target, const LossFunction& loss) {
    return LogLink::admits(target, loss) && (target > 0 || loss.shape < 2);
  }
  /// Its density has no closed form.
  static TALWEG_SHARED double saturated(double, double, double, const LossFunction&) { return NAN; }
};

/// V(μ) = μ + μ² / θ
struct NegativeBinomialLoss : HalfDeviance<NegativeBinomialLoss> {
  static constexpr FamilyTraits kTraits{.canonical = false,
                                        .max_curvature = HUGE_VAL,
                                        .targets = Targets::counts,
                                        .range = PoissonLoss::kTraits.range,
                                        .degenerate = PoissonLoss::kTraits.degenerate,
                                        .separated = PoissonLoss::kTraits.separated,
                                        .ratio = "rate"};

  /// ℓ = y log(y / μ) − (y + θ) log((y + θ) / (μ + θ)), arranged so that no large y or θ cancels.
  static TALWEG_SHARED_LONG LossTerms at(Real margin, Real target, const LossFunction& loss) {
    const Real theta = constant(loss.shape);
    const Real mean = exponential(margin);
    const Real inverse = constant(1) / (mean + theta);
    const Real slope = (mean - target) * inverse * theta;
    const Real shrunk = mean * inverse * (target + theta);  // y + ℓ′
    const auto positive = target > constant(0);
    const Real own = log_ratio(select(positive, target, constant(1)), shrunk, constant(0) - slope);
    return {select(positive, target * own, constant(0)) +
                theta * log_ratio(mean + theta, target + theta, mean - target),
            slope, (loss.expected ? mean : shrunk) * inverse * theta};
  }

  static TALWEG_SHARED double saturated(double target, double weight, double,
                                        const LossFunction& loss) {
    const double theta = loss.shape;
    if (target == 0) return 0;
    return weight * (log_factorial_excess(target + theta) - log_factorial_excess(theta) -
                     log_factorial_excess(target) - log1p(target / theta));
  }
  static TALWEG_SHARED ShapeScore shape_score(double margin, double target,
                                              const LossFunction& loss) {
    const double theta = loss.shape;
    const double mean = exp(margin);
    const double excess = (target - mean) / (mean + theta);
    const ShapeScore above = digamma_excess(target + theta);
    const ShapeScore below = digamma_excess(theta);
    const double logged = excess > -0.5 ? log1p(excess) : log((target + theta) / (mean + theta));
    return {above.slope - below.slope + (logged - excess),
            above.curvature - below.curvature + excess * excess / (target + theta)};
  }
};

/// A row's terms times its weight. Weight 0 gives exact zeros, whatever the row holds. A kernel
/// that is short of registers may leave out the losses that are not canonical, whose formulas are
/// long.
template <bool CanonicalOnly = false>
TALWEG_SHARED LossTerms weighted_loss(const LossFunction& loss, Real margin, Real target,
                                      Real weight) {
  const Real zero = constant(0);
  const auto counted = weight > zero;
  margin = select(counted, margin, zero);
  target = select(counted, target, zero);
  LossTerms terms{zero, zero, zero};
  TALWEG_WITH_FAMILY(loss.kind, if constexpr (F::kTraits.canonical || !CanonicalOnly) terms =
                                    F::at(margin, target, loss));
  return {weight * terms.value, weight * terms.slope, weight * terms.curvature};
}
