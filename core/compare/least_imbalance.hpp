#pragma once

#include <vector>

namespace talweg {

/// A number from `lower` to `upper`, which multiplies a vector.
struct RangedMultiple {
  std::vector<long double> vector;
  long double lower;
  long double upper;
};

/// The largest entry in size of `sum` plus the multiples, once they are chosen to make that small.
/// Whatever they are, they are in range, so the result is never less than the truth.
double least_imbalance(std::vector<long double> sum, const std::vector<RangedMultiple>& multiples);

}  // namespace talweg
