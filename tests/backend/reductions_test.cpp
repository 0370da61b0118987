#include <cmath>
#include <numeric>

#include "tests/backend/by_hand.hpp"
#include "tests/support/backends.hpp"

namespace talweg::test {
namespace {

class Reductions : public OnBackend {};

ExtendedVector extended_gram(ResidentRows& rows, const Basis& basis) {
  return rows
      .evaluate({basis, {}, {}, Arithmetic::double_double},
                {SecondOrder::gram, Arithmetic::double_double})
      .extended_gram;
}

/// Labels, with weights that include zeros, and offsets.
struct Labelled {
  explicit Labelled(Index rows)
      : sample(Sample::random(rows, 4, 7)), offsets(Random(8).normals(rows, 0.3)) {
    for (Index i = 0; i < rows; ++i) {
      sample.y[i] = sample.y[i] > 3 ? 1 : 0;
      sample.weights.push_back(static_cast<double>(i % 4) / 2);
      folds.push_back(static_cast<int>(i * i % 3));
    }
  }

  RowBlock block() const { return {sample.view(), sample.y, sample.weights, offsets, folds}; }
  Point point() const { return {basis, extended, {Loss::logistic}}; }
  double margin(Index i) const {
    return std::inner_product(coefficients.begin() + 1, coefficients.end(), &sample.x[4 * i],
                              coefficients[0] + offsets[i]);
  }

  Sample sample;
  Vector offsets;
  std::vector<int> folds;
  Basis basis = sample.design().terms;
  Vector coefficients = Random(9).normals(5, 0.5);
  ExtendedVector extended = to_extended(coefficients);
};

TEST_P(Reductions, TotalsHoldInBothArithmetics) {
  Sample sample = Sample::random(1203, 3, 1);
  for (Index i = 0; i < sample.rows; ++i) sample.weights.push_back(static_cast<double>(i % 4));
  const Design design = sample.design(3);
  const Vector weights = Random(2).normals(design.terms.size());
  const RoundedSums expected = sums_by_hand(design.rows, design.terms, {}, weights, true);
  const auto rows = backend_->load(design.rows);
  for (const Arithmetic arithmetic : {Arithmetic::float64, Arithmetic::double_double}) {
    const ExtendedVector coefficients = to_extended(weights);
    const Point point{design.terms, coefficients, {}, arithmetic};
    const Sums sums = rows->evaluate(point, {});
    const Vector residuals = rows->margins(point);
    EXPECT_LT(relative_error(to_double(sums.gradient), expected.gradient), 1e-14);
    RowTotals totals;
    for (Index i = 0; i < sample.rows; ++i) {
      const double weight = sample.weights[i];
      if (weight == 0) continue;
      totals += {weight, weight * residuals[i] * residuals[i] / 2, weight * std::abs(residuals[i]),
                 weight * sample.y[i], weight * sample.y[i] * sample.y[i]};
    }
    EXPECT_EQ(sums.totals.weight, totals.weight);
    EXPECT_NEAR(sums.totals.loss / expected.loss, 1, 1e-13);
    EXPECT_NEAR(sums.totals.loss / totals.loss, 1, 1e-13);
    EXPECT_NEAR(sums.totals.absolute / totals.absolute, 1, 1e-13);
    EXPECT_NEAR(sums.totals.target / totals.target, 1, 1e-13);
    EXPECT_NEAR(sums.totals.target_squares / totals.target_squares, 1, 1e-13);
  }
  EXPECT_LT(relative_error(to_double(extended_gram(*rows, design.terms)), expected.gram), 2e-16);
}

TEST_P(Reductions, ReportsEveryRowsResidual) {
  for (const Index rows : {1, 2, 5, 98}) {
    for (const Index columns : {3, 19}) {
      const Sample sample = Sample::random(rows, columns, 3);
      const Vector offsets = Random(4).normals(rows);
      const Vector weights = Random(5).normals(columns + 1);
      Vector expected(rows);
      for (Index i = 0; i < rows; ++i)
        expected[i] = std::inner_product(weights.begin() + 1, weights.end(), &sample.x[i * columns],
                                         weights[0] + offsets[i] - sample.y[i]);
      const auto resident = backend_->load({sample.view(), sample.y, {}, offsets});
      const Basis basis = sample.design().terms;
      const Sums sums = resident->evaluate({basis, to_extended(weights), {}}, {});
      const Vector residuals = resident->margins({basis, to_extended(weights), {}});
      EXPECT_THAT(residuals, near(expected, 1e-13));
      EXPECT_EQ(sums.totals.weight, rows);
    }
  }
}

TEST_P(Reductions, KeepsTheDigitsThatFloat64Drops) {
  // (1 + 2⁻⁴⁰)² = 1 + 2⁻³⁹ + 2⁻⁸⁰, in each of 37 rows.
  const Vector x(37, 1 + std::ldexp(1, -40));
  const DoubleDouble sum =
      extended_gram(*backend_->load({MatrixView::by_rows(x.data(), 37, 1)}), {{{kNone, 0}}})[0];
  EXPECT_EQ(sum.hi, 37 + std::ldexp(37, -39));
  EXPECT_EQ(sum.lo, std::ldexp(37, -80));
}

TEST_P(Reductions, CountRowsAndFindRanges) {
  Labelled data(1003);
  data.sample.weights[500] = 7;
  data.sample.y[501] = 1.5;
  data.sample.x[4 * 8 + 2] = 1e9;  // Its weight is zero.
  const auto rows = backend_->load(data.block());
  const Census census = rows->census({Loss::logistic}, 1)[0];
  EXPECT_EQ(census.rows, 1003);
  EXPECT_EQ(census.invalid_rows, 1);
  EXPECT_EQ(census.used_rows, 752);
  EXPECT_EQ(census.heaviest, 500);
  EXPECT_EQ(census.min_weight, 0.5);
  EXPECT_EQ(census.total_weight(),
            std::reduce(data.sample.weights.begin(), data.sample.weights.end()) - 0.5);

  std::vector<Range> expected(3);
  for (Index k = 0; k < 3; ++k) {
    for (Index i = 1003 * k / 3; i < 1003 * (k + 1) / 3; ++i) {
      if (data.sample.weights[i] > 0)
        expected[k] += {data.sample.x[4 * i + 2], data.sample.x[4 * i + 2]};
    }
  }
  const std::vector<Range> ranges = rows->ranges(std::array<Index, 2>{2, kTargetColumn}, 3);
  for (Index k = 0; k < 3; ++k) {
    EXPECT_EQ(std::pair(ranges[k].min, ranges[k].max), std::pair(expected[k].min, expected[k].max));
    EXPECT_EQ(std::pair(ranges[3 + k].min, ranges[3 + k].max), std::pair(0.0, k == 1 ? 1.5 : 1.0));
  }
  EXPECT_EQ(rows->gather(std::array<Index, 2>{501, 3}, std::array<Index, 2>{kTargetColumn, 1}),
            (Vector{1.5, data.sample.x[2005], 0.5, data.sample.y[3], data.sample.x[13], 1.5}));
}

TEST_P(Reductions, SummariseMargins) {
  const Labelled data(2500);
  const RadixDigit digit{MedianOf::values, 2, 8, 56, 0};
  Score score;
  Extremes extremes;
  std::vector<std::uint64_t> counts(256);
  for (Index i = 0; i < 2500; ++i) {
    const Row row{i, data.margin(i), data.sample.y[i], data.sample.weights[i]};
    score += Score::of({Loss::logistic}, row);
    extremes += Extremes::of({Loss::logistic}, row);
    counts[digit.bin(row.margin)] += static_cast<std::uint64_t>(2 * row.weight);
  }
  const auto rows = backend_->load(data.block());
  EXPECT_NEAR(rows->score(data.point()).deviance / score.deviance, 1, 1e-13);
  EXPECT_NEAR(rows->score(data.point()).squares / score.squares, 1, 1e-13);
  EXPECT_NEAR(rows->extremes(data.point()).open, extremes.open, 1e-13);
  EXPECT_EQ(rows->extremes(data.point()).farthest, extremes.farthest);
  EXPECT_EQ(rows->histogram(data.point(), digit), counts);
}

TEST_P(Reductions, MultiplyByTheHessianAndTheRows) {
  const Labelled data(301);
  const Vector gram =
      sums_by_hand(data.block(), data.basis, {Loss::logistic}, data.coefficients, true).gram;
  const Vector vector = Random(1).normals(5);
  const Vector by_row = Random(2).normals(301);
  Vector product(5);
  Vector transposed(5);
  for (Index j = 0; j < 5; ++j) {
    product[j] = std::inner_product(vector.begin(), vector.end(), &gram[5 * j], 0.0);
    for (Index i = 0; i < 301; ++i)
      transposed[j] +=
          data.sample.weights[i] * by_row[i] * (j == 0 ? 1 : data.sample.x[4 * i + j - 1]);
  }
  const auto rows = backend_->load(data.block());
  for (const Arithmetic arithmetic : {Arithmetic::float64, Arithmetic::double_double}) {
    Point point = data.point();
    point.arithmetic = arithmetic;
    EXPECT_THAT(to_double(rows->hessian_product(point, to_extended(vector)).gradient),
                near(product, 1e-12));
    EXPECT_THAT(to_double(rows->transposed_product(data.basis, by_row, arithmetic)),
                near(transposed, 1e-12));
    const Sums moments = rows->evaluate(point, {SecondOrder::moments, arithmetic});
    for (Index j = 0; j < 5; ++j) {
      EXPECT_NEAR(moments.term_sums[j].hi, gram[j], 1e-12);
      EXPECT_NEAR(moments.term_squares[j].hi, gram[6 * j], 1e-12);
    }
  }
}

TEST_P(Reductions, MakeTheRowsProducts) {
  const Labelled data(37);
  const TermScaling scaling{{0, 0.1, -0.2, 0.3, 0}, {0, 1, 2, 0.5, 3}};
  Vector expected(Index{37} * 37);
  const auto z = [&](Index i, Index j) {
    return data.sample.weights[i] > 0
               ? (data.sample.x[4 * i + j - 1] - scaling.centres[j]) * scaling.factors[j]
               : 0;
  };
  for (Index k = 0; k < std::ssize(expected); ++k) {
    for (Index j = 1; j < 5; ++j) expected[k] += z(k / 37, j) * z(k % 37, j);
  }
  const auto rows = backend_->load(data.block());
  EXPECT_THAT(rows->kernel(data.basis, scaling, Arithmetic::float64).gram, near(expected, 1e-12));
  EXPECT_THAT(to_double(rows->kernel(data.basis, scaling, Arithmetic::double_double).extended_gram),
              near(expected, 1e-12));
}

TEST_P(Reductions, SelectionsAreTheirRows) {
  const Labelled data(700);
  const auto rows = backend_->load(data.block());
  const auto expect_rows = [&](ResidentRows& selected, auto takes) {
    Vector weights = data.sample.weights;
    for (Index i = 0; i < 700; ++i) weights[i] *= takes(i) ? 1 : 0;
    const RoundedSums expected =
        sums_by_hand({data.sample.view(), data.sample.y, weights, data.offsets}, data.basis,
                     {Loss::logistic}, data.coefficients, true);
    const RoundedSums sums =
        sums_on(selected, data.basis, {Loss::logistic}, data.coefficients, kGram);
    EXPECT_LT(relative_error(sums.gradient, expected.gradient), 1e-13);
    EXPECT_LT(relative_error(sums.gram, expected.gram), 1e-13);
  };
  expect_rows(*rows->select({.fold = 0, .held_out = true}), [](Index i) { return i % 3 == 0; });
  const auto training = rows->select({.fold = 0});
  expect_rows(*training, [](Index i) { return i % 3 != 0; });
  expect_rows(*training->select({{0, 3, 4}}), [](Index i) { return i == 1 || i == 5 || i == 7; });
  EXPECT_EQ(rows->select({.fold = 2, .held_out = true}), nullptr);
}

TALWEG_TEST_ON(Reductions, every_backend());

}  // namespace
}  // namespace talweg::test
