// The losses. Like penalties.inl and step_rule.inl, this file is unguarded: each backend includes
// it after defining `Real` (a vector of doubles, or one double), its arithmetic and comparisons,
// and constant, load, store, mul_add, select, any, magnitude, with_sign, larger, smaller,
// exponential, logarithm and log_one_plus.

struct LossTerms {
  Real value;
  Real slope;      ///< ∂ℓ/∂η
  Real curvature;  ///< ∂²ℓ/∂η²
};

struct SquaredLoss {
  static TALWEG_SHARED LossTerms at(Real margin, Real target) {
    const Real residual = margin - target;
    return {constant(0.5) * residual * residual, residual, constant(1)};
  }
};

struct HuberLoss {
  static TALWEG_SHARED LossTerms at(Real margin, Real target, double delta) {
    const Real residual = margin - target;
    const Real size = magnitude(residual);
    const Real limit = constant(delta);
    const Real pull = smaller(size, limit);
    // Beyond δ the curvature is 0. A trace of it keeps Newton's step finite where few rows are
    // inside.
    return {pull * mul_add(constant(-0.5), pull, size), with_sign(pull, residual),
            select(size > limit, constant(1e-4) * limit / larger(size, limit), constant(1))};
  }
};

struct PoissonLoss {
  static TALWEG_SHARED LossTerms at(Real margin, Real target) {
    const Real mean = exponential(margin);
    return {mean - target * margin, mean - target, mean};
  }
};

struct LogisticLoss {
  static TALWEG_SHARED LossTerms at(Real margin, Real target) {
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
};

/// A row's terms times its weight. Weight 0 gives exact zeros, whatever the row holds.
TALWEG_SHARED LossTerms weighted_loss(const LossFunction& loss, Real margin, Real target,
                                      Real weight) {
  const Real zero = constant(0);
  const auto counted = weight > zero;
  margin = select(counted, margin, zero);
  target = select(counted, target, zero);
  const LossTerms terms = loss.kind == Loss::squared    ? SquaredLoss::at(margin, target)
                          : loss.kind == Loss::logistic ? LogisticLoss::at(margin, target)
                          : loss.kind == Loss::poisson  ? PoissonLoss::at(margin, target)
                                                        : HuberLoss::at(margin, target, loss.delta);
  return {weight * terms.value, weight * terms.slope, weight * terms.curvature};
}
