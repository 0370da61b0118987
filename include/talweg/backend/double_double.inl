// Double-double arithmetic on `Real`, a scalar or a vector. Unguarded: it is included once for each
// such type, after `product_error`. It is wrong if the compiler contracts a * b + c.

TALWEG_SHARED Compensated<Real> two_sum(Real a, Real b) {
  const Real sum = a + b;
  const Real b_part = sum - a;
  return {sum, (a - (sum - b_part)) + (b - b_part)};
}

/// As two_sum, given that |large| ≥ |small|.
TALWEG_SHARED Compensated<Real> ordered_sum(Real large, Real small) {
  const Real sum = large + small;
  return {sum, small - (sum - large)};
}

TALWEG_SHARED Compensated<Real> two_product(Real a, Real b) {
  const Real product = a * b;
  return {product, product_error(a, b, product)};
}

/// The error is relative to the larger operand, not to the sum.
TALWEG_SHARED Compensated<Real> operator+(Compensated<Real> a, Compensated<Real> b) {
  const Compensated<Real> sum = two_sum(a.hi, b.hi);
  return two_sum(sum.hi, sum.lo + (a.lo + b.lo));
}

TALWEG_SHARED Compensated<Real> operator-(Compensated<Real> a, Compensated<Real> b) {
  const Compensated<Real> difference = two_sum(a.hi, Real{} - b.hi);
  return two_sum(difference.hi, difference.lo + (a.lo - b.lo));
}

TALWEG_SHARED Compensated<Real> operator*(Compensated<Real> a, Real b) {
  const Compensated<Real> product = two_product(a.hi, b);
  return ordered_sum(product.hi, product.lo + a.lo * b);
}

TALWEG_SHARED Compensated<Real> operator*(Compensated<Real> a, Compensated<Real> b) {
  const Compensated<Real> product = two_product(a.hi, b.hi);
  return ordered_sum(product.hi, product.lo + (a.hi * b.lo + a.lo * b.hi));
}

/// sum += a × b, leaving `sum` unnormalised: finish with two_sum(sum.hi, sum.lo).
TALWEG_SHARED void accumulate(Compensated<Real>& sum, Compensated<Real> a, Compensated<Real> b) {
  const Compensated<Real> product = two_product(a.hi, b.hi);
  const Compensated<Real> high = two_sum(sum.hi, product.hi);
  sum = {high.hi, sum.lo + (high.lo + (product.lo + (a.hi * b.lo + a.lo * b.hi)))};
}
