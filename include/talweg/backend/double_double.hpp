#pragma once

#include <cmath>
#include <span>
#include <vector>

#include "talweg/backend/family.hpp"
#include "talweg/matrix_view.hpp"

namespace talweg {

/// The unevaluated sum hi + lo, with |lo| at most half an ulp of hi.
template <class T>
struct Compensated {
  T hi;
  T lo;
};

/// About 32 decimal digits.
using DoubleDouble = Compensated<double>;
using ExtendedVector = std::vector<DoubleDouble>;

namespace scalar {

using Real = double;
TALWEG_SHARED Real product_error(Real a, Real b, Real product) { return fma(a, b, -product); }

#include "talweg/backend/double_double.inl"

}  // namespace scalar

using scalar::two_product;
using scalar::two_sum;
using scalar::operator+;
using scalar::operator-;
using scalar::operator*;

TALWEG_SHARED DoubleDouble to_extended(double value) { return {value, 0}; }
TALWEG_SHARED double to_double(DoubleDouble value) { return value.hi; }
TALWEG_SHARED double to_double(double value) { return value; }

TALWEG_SHARED DoubleDouble operator-(DoubleDouble a) { return {-a.hi, -a.lo}; }
TALWEG_SHARED DoubleDouble& operator+=(DoubleDouble& a, DoubleDouble b) { return a = a + b; }
TALWEG_SHARED DoubleDouble& operator-=(DoubleDouble& a, DoubleDouble b) { return a = a - b; }

inline DoubleDouble operator/(DoubleDouble a, DoubleDouble b) {
  const double first = a.hi / b.hi;
  const DoubleDouble rest = a - b * first;
  const double second = rest.hi / b.hi;
  return two_sum(first, second) + to_extended((rest - b * second).hi / b.hi);
}

inline DoubleDouble square_root(DoubleDouble a) {
  const double root = std::sqrt(a.hi);
  if (root == 0) return {};
  return two_sum(root, (a - two_product(root, root)).hi / (2 * root));
}

inline DoubleDouble times_power_of_two(DoubleDouble a, int exponent) {
  return {std::ldexp(a.hi, exponent), std::ldexp(a.lo, exponent)};
}

inline ExtendedVector to_extended(std::span<const double> values) {
  ExtendedVector extended(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) extended[i].hi = values[i];
  return extended;
}

inline std::vector<double> to_double(std::span<const DoubleDouble> values) {
  std::vector<double> rounded(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) rounded[i] = values[i].hi;
  return rounded;
}

}  // namespace talweg
