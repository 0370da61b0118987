#pragma once

#include <cmath>

#include "talweg/backend/scalar_maths.hpp"

/// The families on one float, for passes that only steer.
namespace talweg::gpu::single {

using Real = float;

TALWEG_SHARED Real constant(double value) { return static_cast<Real>(value); }
TALWEG_SHARED Real mul_add(Real a, Real b, Real c) { return fmaf(a, b, c); }
TALWEG_SHARED Real select(bool mask, Real yes, Real no) { return mask ? yes : no; }
TALWEG_SHARED Real magnitude(Real a) { return fabsf(a); }
TALWEG_SHARED Real with_sign(Real size, Real sign) { return copysignf(size, sign); }
TALWEG_SHARED Real larger(Real a, Real b) { return fmaxf(a, b); }
TALWEG_SHARED Real smaller(Real a, Real b) { return fminf(a, b); }
TALWEG_SHARED Real exponential(Real a) { return expf(a); }
TALWEG_SHARED Real exp_minus_one(Real a) { return expm1f(a); }
TALWEG_SHARED Real logarithm(Real a) { return logf(a); }
TALWEG_SHARED Real log_one_plus(Real a) { return log1pf(a); }

#include "talweg/backend/families.inl"

}  // namespace talweg::gpu::single
