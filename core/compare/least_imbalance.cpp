#include "core/compare/least_imbalance.hpp"

#include <Eigen/Cholesky>
#include <algorithm>

namespace talweg {

// Affine scaling: each round takes the least change that would balance the sum, where a number's
// change counts for more as it nears an end of its range, and goes most of the way to the first
// end.
double least_imbalance(std::vector<long double> sum, const std::vector<RangedMultiple>& multiples) {
  constexpr int kMaxRounds = 200;
  using Matrix = Eigen::Matrix<long double, Eigen::Dynamic, Eigen::Dynamic>;
  using Numbers = Eigen::Matrix<long double, Eigen::Dynamic, 1>;
  const Eigen::Index size = std::ssize(sum);
  const Eigen::Index count = std::ssize(multiples);
  Matrix vectors(size, count);
  Numbers lower(count);
  Numbers upper(count);
  for (Eigen::Index k = 0; k < count; ++k) {
    vectors.col(k) = Numbers::Map(multiples[k].vector.data(), size);
    lower[k] = multiples[k].lower;
    upper[k] = multiples[k].upper;
  }
  Numbers values = (lower + upper) / 2;
  long double least = HUGE_VAL;
  for (int round = 0; round < kMaxRounds && least > 1e-15; ++round) {
    const Numbers left = Numbers::Map(sum.data(), size) + vectors.lazyProduct(values);
    least = std::min(least, left.cwiseAbs().maxCoeff());
    const Numbers room = (values - lower).cwiseMin(upper - values);
    const Matrix scaled = vectors * room.asDiagonal();
    Matrix normal = scaled.lazyProduct(scaled.transpose());
    normal.diagonal().array() = normal.diagonal().array() * (1 + 1e-18L) + 1e-40L;
    const Numbers change =
        -room.cwiseProduct(scaled.transpose().lazyProduct(normal.ldlt().solve(left).eval()));
    long double length = 1;
    for (Eigen::Index k = 0; k < count; ++k) {
      if (change[k] != 0)
        length = std::min(length,
                          0.66L * ((change[k] < 0 ? lower[k] : upper[k]) - values[k]) / change[k]);
    }
    if (!change.allFinite()) break;
    values += length * change;
  }
  return static_cast<double>(least);
}

}  // namespace talweg
