#pragma once

#include "talweg/backend/double_double.hpp"
#include "talweg/backend/family.hpp"

/// The shared maths on one double, for core and for a GPU's threads.
namespace talweg::scalar {

TALWEG_SHARED Real constant(double value) { return value; }
TALWEG_SHARED Real load(const double* from) { return *from; }
TALWEG_SHARED void store(Real value, double* to) { *to = value; }
TALWEG_SHARED Real mul_add(Real a, Real b, Real c) { return fma(a, b, c); }
TALWEG_SHARED Real select(bool mask, Real yes, Real no) { return mask ? yes : no; }
TALWEG_SHARED bool any(bool mask) { return mask; }
TALWEG_SHARED Real magnitude(Real a) { return fabs(a); }
TALWEG_SHARED Real with_sign(Real size, Real sign) { return copysign(size, sign); }
TALWEG_SHARED Real larger(Real a, Real b) { return fmax(a, b); }
TALWEG_SHARED Real smaller(Real a, Real b) { return fmin(a, b); }
TALWEG_SHARED Real exponential(Real a) { return exp(a); }
TALWEG_SHARED Real exp_minus_one(Real a) { return expm1(a); }
TALWEG_SHARED Real logarithm(Real a) { return log(a); }
TALWEG_SHARED Real log_one_plus(Real a) { return log1p(a); }

#include "talweg/backend/families.inl"
#include "talweg/backend/penalties.inl"

}  // namespace talweg::scalar
