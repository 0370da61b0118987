#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "core/base/vector.hpp"
#include "talweg/talweg.hpp"

namespace talweg::test {

class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  double normal() { return normal_(engine_); }
  double uniform(double low, double high) {
    return std::uniform_real_distribution(low, high)(engine_);
  }
  Index whole(Index low, Index high) { return std::uniform_int_distribution(low, high)(engine_); }
  Vector normals(Index count, double scale = 1);

 private:
  std::mt19937_64 engine_;
  std::normal_distribution<double> normal_;
};

/// A small table held in memory.
struct Sample {
  /// `value(row, column)` gives the predictors, and `target(row of predictors)` the target.
  Sample(Index row_count, Index column_count, const std::function<double(Index, Index)>& value,
         const std::function<double(std::span<const double>)>& target);

  /// Normal predictors, and a noisy linear target.
  static Sample random(Index rows, Index columns, std::uint64_t seed);
  static Sample curve();

  MatrixView view() const { return MatrixView::by_rows(x.data(), rows, columns); }
  Design design(int degree = 1, bool intercept = true) const;

  Index rows;
  Index columns;
  Vector x;
  Vector y;
  Vector weights;
};

/// ‖a − b‖ / ‖b‖. Infinite if the lengths differ.
double relative_error(std::span<const double> a, std::span<const double> b);

/// Matches a callable that throws InputError with this in its message.
inline auto refuses(const std::string& part) {
  return testing::ThrowsMessage<InputError>(testing::HasSubstr(part));
}

inline auto near(const Vector& expected, double tolerance) {
  return testing::Pointwise(testing::DoubleNear(tolerance), expected);
}

/// Reads CSV text as the command line would for these terms.
Table table_of(std::string_view text, const TableTerms& terms);
Design design_of(std::string_view text, const TableTerms& terms);

}  // namespace talweg::test
