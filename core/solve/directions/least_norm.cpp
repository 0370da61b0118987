#include "core/solve/directions/least_norm.hpp"

#include <algorithm>
#include <cmath>

#include "talweg/backend/host_maths.hpp"

namespace talweg {
namespace {

/// Scales `stacked` so that its first half has norm 1, and returns the norm it had.
double normalise(ExtendedVector& stacked) {
  const Index half = std::ssize(stacked) / 2;
  double largest = 0;
  for (Index j = 0; j < half; ++j) largest = std::max(largest, std::abs(stacked[j].hi));
  if (!std::isnormal(largest)) return 0;
  const int exponent = std::ilogb(largest);
  for (DoubleDouble& entry : stacked) entry = times_power_of_two(entry, -exponent);
  const DoubleDouble norm = square_root(dot(stacked.data(), stacked.data(), half));
  const DoubleDouble inverse = to_extended(1.0) / norm;
  for (DoubleDouble& entry : stacked) entry = entry * inverse;
  return std::ldexp(norm.hi, exponent);
}

}  // namespace

LeastNorm::LeastNorm(const std::vector<ExtendedVector>& null_vectors, Measure measure)
    : measure_(std::move(measure)) {
  for (const ExtendedVector& null_vector : null_vectors) {
    ExtendedVector stacked = stack(null_vector);
    if (normalise(stacked) == 0) continue;
    orthogonalise(stacked);
    // What is left of a vector that all but cancelled is rounding, not a direction.
    if (normalise(stacked) > 1e-24) directions_.push_back(std::move(stacked));
  }
}

ExtendedVector LeastNorm::stack(const ExtendedVector& vector) const {
  ExtendedVector stacked = measure_(vector);
  stacked.insert(stacked.end(), vector.begin(), vector.end());
  return stacked;
}

void LeastNorm::orthogonalise(ExtendedVector& stacked) const {
  const Index count = std::ssize(stacked);
  for (int round = 0; round < 2; ++round) {
    for (const ExtendedVector& direction : directions_) {
      add_scaled(stacked.data(), -dot(direction.data(), stacked.data(), count / 2),
                 direction.data(), count);
    }
  }
}

void LeastNorm::apply(ExtendedVector& vector) const {
  if (directions_.empty()) return;
  ExtendedVector stacked = stack(vector);
  orthogonalise(stacked);
  std::copy(stacked.begin() + std::ssize(vector), stacked.end(), vector.begin());
}

}  // namespace talweg
