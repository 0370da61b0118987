#include "talweg/backend/host_maths.hpp"

#include <cmath>

#include "tests/backend/by_hand.hpp"

namespace talweg::test {
namespace {

TEST(HostMaths, KeepsTheDigitsThatFloat64Drops) {
  const Vector x(37, 1 + std::ldexp(1, -40));
  ExtendedVector y(37, to_extended(-1 - std::ldexp(1, -39)));
  add_scaled(y, x[0], to_extended(x));
  EXPECT_EQ(to_double(y), Vector(37, std::ldexp(1, -80)));
}

TEST(HostMaths, FactorisesAtAnySize) {
  for (const Index size : {1, 5, 32, 33, 131, 330}) {
    const Sample sample = Sample::random(size + 9, size, size);
    const Design design = sample.design(1, false);
    const Vector matrix = sums_by_hand(design.rows, design.terms, {}, Vector(size), true).gram;
    Vector factor = matrix;
    ASSERT_TRUE(cholesky(factor, size, 2));
    Vector product(size * size);
    for (Index i = 0; i < size; ++i) {
      for (Index j = 0; j < size; ++j) {
        for (Index k = 0; k <= std::min(i, j); ++k)
          product[j * size + i] += factor[i * size + k] * factor[j * size + k];
      }
    }
    EXPECT_LT(relative_error(product, matrix), 1e-14) << size;
    factor = matrix;
    factor.back() = -1;
    EXPECT_FALSE(cholesky(factor, size, 2));
  }
}

}  // namespace
}  // namespace talweg::test
