// Proximal steps. Unguarded: see families.inl.

/// The u in [0, size] with u + strength × u^q = size, for 0 < q < 1.
TALWEG_SHARED Real shrink_by_power(Real size, Real strength, double q) {
  const Real zero = constant(0);
  const Real one = constant(1);
  const Real tiny = constant(1e-300);
  // With u = size × e^t the equation is e^t + e^(qt + k) = 1. It is convex and increasing in t, so
  // Newton's method falls steadily from a start at which neither term is above 1.
  const Real k =
      logarithm(larger(strength, tiny)) + constant(q - 1) * logarithm(larger(size, tiny));
  Real t = smaller(zero, (zero - k) / constant(q));
  for (int iteration = 0; iteration < 64; ++iteration) {
    const Real first = exponential(t);
    const Real second = exponential(mul_add(constant(q), t, k));
    const Real fall = (first + second - one) / mul_add(constant(q), second, first);
    t = t - fall;
    if (!any(fall > constant(1e-9))) break;
  }
  const Real root = select(t > constant(-690), size * exponential(t), zero);
  return select(strength > zero, root, size);
}

/// The u that minimises (u − value)² / 2 + l1 |u| + lp |u|ᵖ / p, for 1 ≤ p ≤ 2.
TALWEG_SHARED Real proximal_step(Real value, Real l1, Real lp, double p) {
  const Real threshold = p == 1 ? l1 + lp : l1;
  const Real excess = magnitude(value) - threshold;
  // Written so that NaN passes through, and a diverged run is seen to be one.
  Real size = select(excess < constant(0), constant(0), excess);
  if (p == 2) {
    size = size / (constant(1) + lp);
  } else if (p != 1) {
    size = shrink_by_power(size, lp, p - 1);
  }
  return with_sign(size, value);
}
