#include <cmath>
#include <numeric>

#include "talweg/backend/host.hpp"
#include "tests/backend/by_hand.hpp"
#include "tests/support/backends.hpp"

namespace talweg::test {
namespace {

class Host : public OnBackend {
 protected:
  HostBackend& host() const { return dynamic_cast<HostBackend&>(*backend_); }
};

TEST_P(Host, AuditsInBothArithmetics) {
  Sample sample = Sample::random(1203, 3, 1);
  for (Index i = 0; i < sample.rows; ++i) sample.weights.push_back(static_cast<double>(i % 4));
  const Design design = sample.design(3);
  const Vector weights = Random(2).normals(design.terms.size());
  const Sums expected = sums_by_hand(design.rows, design.terms, {}, weights, true);
  for (const Arithmetic arithmetic : {Arithmetic::float64, Arithmetic::double_double}) {
    Vector residuals(sample.rows);
    const Audit audit =
        host().audit(design.rows, design.terms, {}, to_extended(weights), arithmetic, residuals);
    EXPECT_LT(relative_error(to_double(audit.gradient), expected.gradient), 1e-14);
    RowTotals totals;
    for (Index i = 0; i < sample.rows; ++i) {
      const double weight = sample.weights[i];
      totals += {weight, weight * residuals[i] * residuals[i] / 2, weight * std::abs(residuals[i]),
                 weight * sample.y[i], weight * sample.y[i] * sample.y[i]};
    }
    EXPECT_EQ(audit.totals.weight, totals.weight);
    EXPECT_NEAR(audit.totals.loss / expected.loss, 1, 1e-13);
    EXPECT_NEAR(audit.totals.loss / totals.loss, 1, 1e-13);
    EXPECT_NEAR(audit.totals.absolute / totals.absolute, 1, 1e-13);
    EXPECT_NEAR(audit.totals.target / totals.target, 1, 1e-13);
    EXPECT_NEAR(audit.totals.target_squares / totals.target_squares, 1, 1e-13);
  }
  EXPECT_LT(
      relative_error(to_double(host().extended_gram(design.rows, design.terms)), expected.gram),
      2e-16);
}

TEST_P(Host, ReportsEveryRowsResidual) {
  for (const Index rows : {1, 2, 5, 98}) {
    for (const Index columns : {3, 19}) {
      const Sample sample = Sample::random(rows, columns, 3);
      const Vector offsets = Random(4).normals(rows);
      const Vector weights = Random(5).normals(columns + 1);
      Vector expected(rows);
      for (Index i = 0; i < rows; ++i)
        expected[i] = std::inner_product(weights.begin() + 1, weights.end(), &sample.x[i * columns],
                                         weights[0] + offsets[i] - sample.y[i]);
      Vector residuals(rows);
      const Audit audit =
          host().audit({sample.view(), sample.y, {}, offsets}, sample.design().terms, {},
                       to_extended(weights), Arithmetic::float64, residuals);
      EXPECT_THAT(residuals, near(expected, 1e-13));
      EXPECT_EQ(audit.totals.weight, rows);
    }
  }
}

TEST_P(Host, KeepsTheDigitsThatFloat64Drops) {
  // (1 + 2⁻⁴⁰)² = 1 + 2⁻³⁹ + 2⁻⁸⁰, in each of 37 rows.
  const Vector x(37, 1 + std::ldexp(1, -40));
  const DoubleDouble sum =
      host().extended_gram({MatrixView::by_rows(x.data(), 37, 1), {}, {}}, {{{kNone, 0}}})[0];
  EXPECT_EQ(sum.hi, 37 + std::ldexp(37, -39));
  EXPECT_EQ(sum.lo, std::ldexp(37, -80));

  std::vector<DoubleDouble> y(37, to_extended(-1 - std::ldexp(1, -39)));
  host().add_scaled(y.data(), to_extended(x[0]), to_extended(x).data(), 37);
  EXPECT_EQ(to_double(y), Vector(37, std::ldexp(1, -80)));
}

TEST_P(Host, FactorisesAtAnySize) {
  for (const Index size : {1, 5, 32, 33, 131, 330}) {
    const Sample sample = Sample::random(size + 9, size, size);
    const Design design = sample.design(1, false);
    const Vector matrix =
        host().load(design.rows, design.terms, {})->evaluate(Vector(size), Gram::full).gram;
    for (const Precision precision : {Precision::float64, Precision::float32}) {
      Vector factor = matrix;
      ASSERT_TRUE(host().cholesky(factor, size, precision));
      Vector product(size * size);
      for (Index i = 0; i < size; ++i) {
        for (Index j = 0; j < size; ++j) {
          for (Index k = 0; k <= std::min(i, j); ++k)
            product[j * size + i] += factor[i * size + k] * factor[j * size + k];
        }
      }
      EXPECT_LT(relative_error(product, matrix), precision == Precision::float64 ? 1e-14 : 1e-6)
          << size;
      factor = matrix;
      factor.back() = -1;
      EXPECT_FALSE(host().cholesky(factor, size, precision));
    }
  }
}

TALWEG_TEST_ON(Host,
               (std::vector<std::string>{"cpu_baseline", "cpu_sse4", "cpu_avx2", "cpu_avx512"}));

}  // namespace
}  // namespace talweg::test
