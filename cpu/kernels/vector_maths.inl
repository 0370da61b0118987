// The operations of the shared maths, on one Highway vector. Included inside each target.

namespace hn = hwy::HWY_NAMESPACE;

using Lanes = hn::ScalableTag<double>;
using Real = hn::Vec<Lanes>;
using Mask = hn::Mask<Lanes>;
constexpr Lanes kTag;
constexpr Index kLanes = HWY_LANES(double);

TALWEG_SHARED Real constant(double value) { return hn::Set(kTag, value); }
TALWEG_SHARED Real load(const double* from) { return hn::LoadU(kTag, from); }
TALWEG_SHARED void store(Real value, double* to) { hn::StoreU(value, kTag, to); }
TALWEG_SHARED Real mul_add(Real a, Real b, Real c) { return hn::MulAdd(a, b, c); }
TALWEG_SHARED Real select(Mask mask, Real yes, Real no) { return hn::IfThenElse(mask, yes, no); }
TALWEG_SHARED bool any(Mask mask) { return !hn::AllFalse(kTag, mask); }
TALWEG_SHARED Real magnitude(Real a) { return hn::Abs(a); }
TALWEG_SHARED Real with_sign(Real size, Real sign) { return hn::CopySign(size, sign); }
TALWEG_SHARED Real larger(Real a, Real b) { return hn::Max(a, b); }
TALWEG_SHARED Real smaller(Real a, Real b) { return hn::Min(a, b); }
TALWEG_SHARED Real logarithm(Real a) { return hn::Log(kTag, a); }
TALWEG_SHARED Real log_one_plus(Real a) { return hn::Log1p(kTag, a); }
TALWEG_SHARED double sum_lanes(Real a) { return hn::GetLane(hn::SumOfLanes(kTag, a)); }

/// Highway's exponentials hold only for |a| up to 706.
TALWEG_SHARED Real in_exp_range(Real a) {
  return smaller(larger(a, constant(-706)), constant(706));
}
TALWEG_SHARED Real exponential(Real a) { return hn::Exp(kTag, in_exp_range(a)); }
TALWEG_SHARED Real exp_minus_one(Real a) { return hn::Expm1(kTag, in_exp_range(a)); }
