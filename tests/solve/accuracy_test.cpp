// The kinds of data on which regression tools give silently wrong answers.
#include <fmt/format.h>

#include <cmath>

#include "tests/support/backends.hpp"
#include "tests/support/data.hpp"
#include "tests/support/oracle.hpp"

namespace talweg::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

class Accuracy : public OnBackend {
 protected:
  Fit converged(const Design& design, const FitOptions& options = {}) const {
    Fit result = fit_here(design, options);
    EXPECT_EQ(result.status, Status::converged) << result.message;
    return result;
  }

  Vector predictions(const Design& design, const FitOptions& options = {}) const {
    return predict(converged(design, options).model, design.rows.columns);
  }
};

double counting(Index row, Index) { return static_cast<double>(row); }

TEST_P(Accuracy, TimestampsKeepTheirSlope) {
  const Sample sample(
      20'001, 1, [](Index i, Index) { return 1.7e12 + static_cast<double>(i); },
      [](auto t) { return 0.002 * (t[0] - 1.7e12) + 5; });
  const Fit result = converged(sample.design());
  EXPECT_NEAR(result.coefficients[1], 0.002, 1e-17);
  EXPECT_NEAR(result.coefficients[0] / (5 - 0.002 * 1.7e12), 1, 1e-14);
  EXPECT_NEAR(*result.metric("r2"), 1, 1e-15);
}

TEST_P(Accuracy, YearsPredictAsWellAsCentredYears) {
  const auto years = [](double first) {
    return Sample(
        36, 1, [=](Index i, Index) { return first + static_cast<double>(i); },
        [=](auto year) { return std::sin((year[0] - first) / 5); });
  };
  for (const int degree : {3, 10}) {
    EXPECT_THAT(predictions(years(1990).design(degree)),
                near(predictions(years(-17).design(degree)), 1e-14));
  }
  const Sample sample = years(1990);
  const Design cubic = sample.design(3);
  EXPECT_LT(relative_error(converged(cubic).coefficients, oracle(cubic).coefficients), 1e-15);
}

TEST_P(Accuracy, AnOffsetTargetKeepsItsMetrics) {
  Sample sample = Sample::random(20'000, 3, 1);
  for (double& y : sample.y) y = std::round(y * 1024) / 1024;
  const Fit plain = converged(sample.design());
  for (double& y : sample.y) y += 1e9;
  const Fit offset = converged(sample.design());
  for (const Metric& metric : plain.metrics)
    EXPECT_NEAR(*offset.metric(metric.name), *metric.value, 1e-12) << metric.name;
}

TEST_P(Accuracy, UnitsChangeNoPrediction) {
  for (const double lambda : {0.0, 0.1}) {
    for (const int degree : {1, 3}) {
      const Sample base = Sample::random(60, 3, 2);
      const Vector expected = predictions(base.design(degree), {.lambda = lambda});
      for (const double unit : {1e-15, 1e15}) {
        Sample sample = base;
        for (Index i = 0; i < sample.rows; ++i) sample.x[3 * i + 1] *= unit;
        EXPECT_THAT(predictions(sample.design(degree), {.lambda = lambda}), near(expected, 1e-13));
      }
    }
  }
  Sample curve = Sample::curve();
  const Vector expected = predictions(curve.design(9));
  for (double& x : curve.x) x /= 1000;
  EXPECT_THAT(predictions(curve.design(9)), near(expected, 1e-13));
}

TEST_P(Accuracy, EqualColumnsShareEqually) {
  for (const Index rows : {10, 30'000}) {
    const Sample sample(
        rows, 3, [](Index i, Index j) { return j == 1 ? std::cos(i) : std::sin(i); },
        [](auto x) { return 2 * x[0]; });
    const Fit result = converged(sample.design(), {.standard_errors = true});
    EXPECT_THAT(result.coefficients, ElementsAre(0, 1, 0, 1));
    EXPECT_THAT(result.warnings, ElementsAre(HasSubstr("linearly dependent: c1, c3;")));
    EXPECT_FALSE(result.inference[1]);
    EXPECT_TRUE(result.inference[2]);
  }
}

TEST_P(Accuracy, AColumnAndItsRoundedOffsetAreDependent) {
  for (const double offset : {1e9, 1e13}) {
    const Sample sample(
        200, 2, [=](Index i, Index j) { return std::sin(i) + (j == 1 ? offset : 0); },
        [](auto x) { return 2 * x[0]; });
    const Fit result = converged(sample.design());
    EXPECT_NEAR(result.coefficients[1], 1, 1e-3);
    EXPECT_NEAR(result.coefficients[2], 1, 1e-3);
    EXPECT_THAT(result.warnings, ElementsAre(HasSubstr("c1, c2")));
  }
}

TEST_P(Accuracy, AConstantColumnGetsZeroUnderUnevenWeights) {
  for (const double lambda : {0.0, 0.3}) {
    for (const int degree : {1, 2}) {
      Sample sample = Sample::random(41, 2, 3);
      for (Index i = 0; i < sample.rows; ++i) {
        sample.x[2 * i] = i % 2 == 0 && degree == 1 ? 0.1 + 0.2 : 0.3;
        sample.weights.push_back(std::exp(std::sin(i) * 4));
      }
      const Fit result = converged(sample.design(degree), {.lambda = lambda});
      EXPECT_EQ(result.coefficients[1], 0);
      EXPECT_THAT(result.warnings,
                  Contains(HasSubstr("constant, so given a coefficient of 0: c1")));
      for (Index i = 0; i < sample.rows; ++i) sample.x[2 * i] = 0.3;
      EXPECT_THAT(result.coefficients,
                  near(oracle(sample.design(degree), {.lambda = lambda}).coefficients, 1e-13));
    }
  }
}

TEST_P(Accuracy, MoreTermsThanRowsGivesTheLeastNorm) {
  for (const auto& [rows, columns, degree] :
       {std::tuple{5, 9, 1}, {6, 1, 9}, {12, 70, 1}, {20, 10, 2}}) {
    for (const double lambda : {0.0, 1e-9, 0.5}) {
      for (const bool repeated : {false, true}) {
        SCOPED_TRACE(fmt::format("{} x {}, degree {}, lambda {}, repeated {}", rows, columns,
                                 degree, lambda, repeated));
        Sample sample = Sample::random(rows, columns, 4);
        for (double& x : sample.x) x += 2;
        if (repeated) {
          std::copy_n(sample.x.begin(), columns, sample.x.begin() + columns);
          for (Index i = 0; i < rows; ++i)
            sample.weights.push_back(static_cast<double>((i + 1) % 4));
        }
        const Design design = sample.design(degree, columns != 9);
        const Truth truth = oracle(design, {.lambda = lambda});
        const Fit result = converged(design, {.lambda = lambda});
        EXPECT_LT(relative_error(result.coefficients, truth.coefficients), 1e-11);
        EXPECT_NEAR(*result.objective, truth.objective, 1e-12 * truth.objective + 1e-28);
      }
    }
  }
}

TEST_P(Accuracy, NearlyEqualColumnsAreNotMerged) {
  for (const Index rows : {Index{50}, Index{GetParam().starts_with("standin") ? 5'000 : 500'000}}) {
    const Sample sample(
        rows, 2,
        [](Index i, Index j) { return std::sin(i) * (1 + (j == 1 ? 1e-9 * std::cos(3 * i) : 0)); },
        [](auto x) { return (x[1] - x[0]) * 1073741824; });
    const Fit result = converged(sample.design());
    EXPECT_THAT(result.coefficients, near({0, -1073741824, 1073741824}, 1e-6));
    EXPECT_THAT(result.warnings, testing::IsEmpty());
  }
}

TEST_P(Accuracy, HighDegreesMatchMultiprecision) {
  Random random(5);
  const std::vector<std::pair<std::string, std::function<double(Index, Index)>>> spreads{
      {"even", [](Index i, Index) { return static_cast<double>(i) / 50; }},
      {"clustered",
       [&](Index i, Index) { return static_cast<double>(i % 3) + 0.01 * random.normal(); }},
      {"lognormal", [&](Index, Index) { return std::exp(1.5 * random.normal()); }},
      {"outlier", [&](Index i, Index) { return i == 77 ? 1e4 : random.uniform(0, 1); }}};
  for (const auto& [name, spread] : spreads) {
    const Sample sample(160, 1, spread,
                        [&](auto x) { return std::sin(3 * x[0]) + 0.1 * random.normal(); });
    for (const int degree : {14, 40}) {
      SCOPED_TRACE(fmt::format("{}, degree {}", name, degree));
      const Design design = sample.design(degree);
      EXPECT_THAT(predictions(design), near(oracle(design, {}, 0).predictions, 1e-10));
    }
  }
}

TEST_P(Accuracy, NodesFromASampleServeManyRows) {
  Random random(6);
  for (const bool sorted : {false, true}) {
    Sample sample(
        12'000, 1, [&](Index, Index) { return std::exp(random.normal()); }, [](auto) { return 0; });
    if (sorted) std::ranges::sort(sample.x);
    for (Index i = 0; i < sample.rows; ++i)
      sample.y[i] = std::log(sample.x[i]) + 0.1 * random.normal();
    const Design design = sample.design(sorted ? 6 : 14);
    EXPECT_THAT(predictions(design), near(oracle(design, {}, 0).predictions, 1e-10));
  }
}

TEST(LongPolynomial, MatchesTheClosedFormOnAnySpreadOfValues) {
  Random random(7);
  const std::array<std::function<double(Index, Index)>, 4> spreads{
      [&](Index, Index) { return random.uniform(1990, 2025); },
      [&](Index, Index) { return std::exp(random.normal() / 2); },
      [&](Index i, Index) { return static_cast<double>(i % 3) + random.normal() / 20; },
      [&](Index i, Index) { return static_cast<double>(i % 9); }};
  for (const auto& spread : spreads) {
    const Sample sample(50'003, 1, spread,
                        [&](auto x) { return std::sin(x[0]) + random.normal(); });
    const Comparison found = compare(sample.design(14), {.backend = BackendChoice::cpu});
    EXPECT_TRUE(found.agree) << summary(found);
  }
}

TEST_P(Accuracy, RidgeOnOffsetPowersMatchesMultiprecision) {
  const Sample years(
      36, 1, [](Index i, Index) { return 1990 + static_cast<double>(i); },
      [](auto x) { return std::sin(x[0] / 5); });
  for (const Sample& sample : {years, Sample::curve()}) {
    for (const double lambda : {1e-16, 1e-8, 1e-2, 1e6}) {
      const Design design = sample.design(14);
      const Truth truth = oracle(design, {.lambda = lambda});
      const Fit result = converged(design, {.lambda = lambda});
      EXPECT_LT(relative_error(result.coefficients, truth.coefficients), 1e-12) << lambda;
      EXPECT_THAT(predict(result.model, sample.view()), near(truth.predictions, 1e-11)) << lambda;
    }
  }
}

TEST_P(Accuracy, WholeWeightsRepeatRowsAndZeroLeavesThemOut) {
  Sample weighted = Sample::random(30, 3, 7);
  std::vector<Index> copies;
  for (Index i = 0; i < weighted.rows; ++i) {
    weighted.weights.push_back(static_cast<double>(i % 4));
    copies.insert(copies.end(), i % 4, i);
  }
  std::size_t next = 0;
  const Sample repeated(
      std::ssize(copies), 3, [&](Index i, Index j) { return weighted.view()(copies[i], j); },
      [&](auto) { return weighted.y[copies[next++]]; });
  weighted.x[0] = weighted.y[0] = 1e150;
  for (const double lambda : {0.0, 0.2}) {
    const Fit result = converged(weighted.design(2), {.lambda = lambda});
    const Fit expected = converged(repeated.design(2), {.lambda = lambda});
    EXPECT_LT(relative_error(result.coefficients, expected.coefficients), 1e-14);
    EXPECT_NEAR(*result.metric("r2"), *expected.metric("r2"), 1e-14);
    EXPECT_EQ(result.rows, 22);
    EXPECT_EQ(result.rows_dropped, 8);
  }
}

TEST_P(Accuracy, OneRowAConstantTargetAndAPerfectFit) {
  const Fit one = converged(Sample(
                                1, 2, [](Index, Index) { return 3; }, [](auto) { return 5; })
                                .design(),
                            {.standard_errors = true});
  EXPECT_THAT(one.coefficients, ElementsAre(5, 0, 0));
  EXPECT_FALSE(one.metric("r2"));
  EXPECT_TRUE(one.inference.empty());

  const Fit flat = converged(Sample(9, 1, counting, [](auto) { return 0.1; }).design(2));
  EXPECT_THAT(flat.coefficients, ElementsAre(0.1, 0, 0));
  EXPECT_EQ(flat.metric("rmse"), 0);
  EXPECT_FALSE(flat.metric("r2"));

  const Fit perfect =
      converged(Sample(9, 1, counting, [](auto x) { return 1 + 3 * x[0] * x[0]; }).design(3),
                {.standard_errors = true});
  EXPECT_THAT(perfect.coefficients, ElementsAre(1, 0, 3, 0));
  EXPECT_EQ(perfect.objective, 0);
  EXPECT_EQ(perfect.metric("r2"), 1);
  EXPECT_EQ(perfect.inference[0]->standard_error, 0);
  EXPECT_FALSE(perfect.inference[0]->p_value);
}

TEST_P(Accuracy, ValuesNearOverflowAreFittedOrRefused) {
  const Sample base = Sample::random(50, 2, 8);
  const Fit expected = converged(base.design());
  for (const double size : {1e-300, 1e300, 1e307}) {
    Sample sample = base;
    for (double& x : sample.x) x *= size;
    for (double& y : sample.y) y *= size;
    const Fit result = converged(sample.design(), {.standard_errors = true});
    EXPECT_NEAR(result.coefficients[0] / size, expected.coefficients[0], 1e-13);
    EXPECT_NEAR(result.coefficients[1], expected.coefficients[1], 1e-13);
    EXPECT_NEAR(*result.metric("rmse") / size, *expected.metric("rmse"), 1e-13);
    EXPECT_EQ(result.objective.has_value(), size < 1);
    EXPECT_THAT([&] { fit_here(sample.design(3)); }, refuses("beyond the range of float64"));
  }
}

TEST_P(Accuracy, AValueThatTheSampleMissesIsStillScaled) {
  for (const double rare : {1e-200, 1e200}) {
    const Sample sample(
        200, 1, [=](Index i, Index) { return i == 3 ? rare : 0; },
        [=](auto x) { return x[0] / rare; });
    EXPECT_NEAR(converged(sample.design()).coefficients[1] * rare, 1, 1e-15);
    const Sample target(
        200, 1, [](Index i, Index) { return i == 3 ? 1 : 0; }, [=](auto x) { return x[0] * rare; });
    EXPECT_NEAR(converged(target.design()).coefficients[1] / rare, 1, 1e-15);
  }
}

TEST_P(Accuracy, NamesAValueThatIsNotFinite) {
  for (const auto& [columns, degree] : {std::pair{3, 1}, {3, 2}, {200, 1}}) {
    for (const double bad : {std::nan(""), HUGE_VAL}) {
      Sample sample = Sample::random(100, columns, 9);
      sample.x[41 * columns + 2] = bad;
      const Design design = sample.design(degree);
      EXPECT_THAT([&] { fit_here(design); }, refuses("row 42 of column c3"));
      sample.x[41 * columns + 2] = 0;
      sample.y[41] = bad;
      EXPECT_THAT([&] { fit_here(design); }, refuses("row 42 of the target"));
    }
  }
}

TEST_P(Accuracy, DoesNotSayConvergedWhenStepsRunOut) {
  const Sample sample = Sample::random(50, 3, 10);
  const Fit result = fit_here(sample.design(), {.steps = 0});
  EXPECT_EQ(result.status, Status::not_converged);
  EXPECT_NEAR(*result.objective - *result.gap, oracle(sample.design()).objective, 1e-12);
}

TALWEG_TEST_ON(Accuracy, main_backends());

}  // namespace
}  // namespace talweg::test
