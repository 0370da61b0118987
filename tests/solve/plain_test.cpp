#include <cmath>

#include "tests/backend/by_hand.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/oracle.hpp"

namespace talweg::test {
namespace {

using testing::HasSubstr;

FitOptions plain(Index steps, PlainOptions options = {}) {
  return {.method = Method::plain, .steps = steps, .plain = std::move(options)};
}

class Plain : public OnBackend {};

TEST_P(Plain, TakesTheTextbookSteps) {
  const Sample sample = Sample::curve();
  const Design design = sample.design(3);
  talweg::Run expected{{.step = 1e-3}, {}, {1, 2, 3, 4}, Vector(4), Vector(4)};
  advance_by_hand(design.rows, design.terms, {}, expected, 25);
  for (const GradientSource source : {GradientSource::rows, GradientSource::gram}) {
    FitOptions options = plain(25, {.step = 0.1, .start = {1, 2, 3, 4}, .gradient = source});
    const Fit mean = fit_here(design, options);
    EXPECT_EQ(mean.status, Status::completed);
    EXPECT_EQ(mean.steps, 25);
    EXPECT_LT(relative_error(mean.coefficients, expected.coefficients), 1e-14);
    EXPECT_NEAR(*mean.objective - *mean.gap, oracle(design).objective, 1e-13);
    options.reduction = Reduction::sum;
    options.plain.step = 1e-3;
    const Fit sum = fit_here(design, options);
    EXPECT_LT(relative_error(sum.coefficients, expected.coefficients), 1e-14);
    EXPECT_NEAR(*sum.objective / *mean.objective, 100, 1e-11);
  }
}

TEST_P(Plain, DescendsToTheRidgeOptimumWithItsOwnStep) {
  Sample sample = Sample::random(40, 3, 1);
  for (Index i = 0; i < sample.rows; ++i) sample.weights.push_back(1 + static_cast<double>(i % 3));
  for (const bool standardize : {true, false}) {
    FitOptions options = plain(200, {.random_start = true});
    options.lambda = 0.7;
    options.standardize = standardize;
    const Fit result = fit_here(sample.design(), options);
    EXPECT_LT(relative_error(result.coefficients, oracle(sample.design(), options).coefficients),
              1e-14);
    EXPECT_LT(*result.distance, 1e-14);
    EXPECT_EQ(*result.step, *result.stable_step / 2);
  }
}

TEST_P(Plain, FastForwardEndsWhereTheStepsDo) {
  Sample dependent = Sample::random(9, 12, 2);
  dependent.weights = {1, 2, 0, 3, 1, 1, 2, 5, 1};
  for (const auto& [sample, degree] : {std::pair{Sample::curve(), 6}, {dependent, 1}}) {
    for (const double lambda : {0.0, 0.05}) {
      FitOptions options = plain(301, {.start = {0.5}});
      options.lambda = lambda;
      options.plain.step = *fit_here(sample.design(degree), options).stable_step * 0.999;
      const Fit real = fit_here(sample.design(degree), options);
      options.plain.fast_forward = true;
      const Fit skipped = fit_here(sample.design(degree), options);
      EXPECT_TRUE(skipped.fast_forward);
      EXPECT_EQ(skipped.steps, 301);
      EXPECT_LT(relative_error(skipped.coefficients, real.coefficients), 1e-11);
    }
  }
}

TEST_P(Plain, StopRulesEndAtTheFirstStepThatMeetsThem) {
  Sample sample = Sample::curve();
  for (double& y : sample.y) y += 1e6;  // The loss must not come from cancelling sums.
  const Design design = sample.design(2);
  const auto rmse_after = [&](Index steps) {
    return *fit_here(design, plain(steps)).metric("rmse");
  };
  const auto gradient_after = [&](Index steps) {
    const Vector sum = sums_by_hand(design.rows, design.terms, {},
                                    fit_here(design, plain(steps)).coefficients, false)
                           .gradient;
    return std::hypot(sum[0], sum[1], sum[2]) / 100;
  };
  for (const PlainOptions& way : {PlainOptions{.gradient = GradientSource::gram},
                                  {.gradient = GradientSource::rows},
                                  {.fast_forward = true}}) {
    FitOptions options{.method = Method::plain, .plain = way};
    options.plain.stop_change = 1e-7;
    const Fit calm = fit_here(design, options);
    EXPECT_EQ(calm.status, Status::converged);
    EXPECT_LE(rmse_after(calm.steps - 1) - rmse_after(calm.steps), 1e-7);
    EXPECT_GT(rmse_after(calm.steps - 2) - rmse_after(calm.steps - 1), 1e-7);

    options.plain.stop_change.reset();
    options.plain.stop_gradient = 1e-3;
    const Fit level = fit_here(design, options);
    EXPECT_LE(gradient_after(level.steps), 1e-3);
    EXPECT_GT(gradient_after(level.steps - 1), 1e-3);

    options.steps = 5;
    const Fit short_run = fit_here(design, options);
    EXPECT_EQ(short_run.status, Status::completed);
    EXPECT_THAT(short_run.warnings, testing::ElementsAre(HasSubstr("stop rule")));
  }
}

TEST_P(Plain, AStepJustOverTheLimitDivergesAtOnce) {
  // The Gram matrix of x = ±3 is diag(1, 9) for each row.
  const Sample sample(
      2, 1, [](Index i, Index) { return i == 0 ? -3 : 3; }, [](auto x) { return x[0]; });
  const Fit over =
      fit_here(sample.design(), plain(1'000'000'000'000, {.step = 2.0 / 9 * (1 + 1e-9)}));
  EXPECT_EQ(over.status, Status::diverged);
  EXPECT_EQ(over.steps, 0);
  EXPECT_DOUBLE_EQ(*over.stable_step, 2.0 / 9);
  EXPECT_THAT(over.message, HasSubstr("largest stable step is 0.222222"));
  EXPECT_EQ(fit_here(sample.design(), plain(10, {.step = 0.222222})).status, Status::completed);
}

TEST_P(Plain, FindsTheSameLimitFromRowsAsFromTheGramMatrix) {
  const Sample sample = Sample::random(20, 90, 3);
  const Fit rows = fit_here(sample.design(), plain(1, {.gradient = GradientSource::rows}));
  const Fit gram = fit_here(sample.design(), plain(1, {.gradient = GradientSource::gram}));
  EXPECT_NEAR(*rows.stable_step / *gram.stable_step, 1, 1e-12);
}

TEST_P(Plain, ASmallGradientStillShowsTheGap) {
  const Sample sample(
      500, 1, [](Index i, Index) { return 1.7e12 + static_cast<double>(i); },
      [](auto t) { return 0.002 * (t[0] - 1.7e12) + 5; });
  const Fit result = fit_here(sample.design(), plain(10));
  EXPECT_LT(*result.metric("r2"), 1e-6);
  EXPECT_NEAR(*result.gap / *result.objective, 1, 1e-9);
}

TEST_P(Plain, AnInterruptedRunKeepsTheStateItReached) {
  const Sample sample = Sample::curve();
  FitOptions options = plain(1'000'000'000'000);
  options.on_progress = [](const Progress& progress) {
    return progress.total_steps == 0 || progress.steps < 10;
  };
  const Fit stopped = fit_here(sample.design(4), options);
  EXPECT_EQ(stopped.status, Status::interrupted);
  EXPECT_GE(stopped.steps, 10);
  EXPECT_EQ(stopped.coefficients, fit_here(sample.design(4), plain(stopped.steps)).coefficients);
}

TALWEG_TEST_ON(Plain, main_backends());

TEST(PlainStart, IsSeededAndChecked) {
  const Sample sample = Sample::random(9, 30, 4);
  FitOptions options = plain(0, {.random_start = true});
  const Vector first = fit(sample.design(), options).coefficients;
  EXPECT_THAT(first, testing::Each(testing::DoubleNear(0, 0.5)));
  EXPECT_EQ(fit(sample.design(), options).coefficients, first);
  options.seed = 1;
  EXPECT_NE(fit(sample.design(), options).coefficients, first);
  EXPECT_THAT([&] { fit(sample.design(), plain(1, {.start = {1, 2}})); },
              refuses("2 numbers, but there are 31 terms"));
}

TEST(PlainOverflow, IsAnErrorOrADivergence) {
  Sample sample = Sample::random(9, 2, 5);
  EXPECT_EQ(fit(sample.design(), plain(10, {.start = {1e308}})).status, Status::diverged);
  for (double& x : sample.x) x *= 1e200;
  EXPECT_THAT([&] { fit(sample.design(), plain(1)); }, refuses("overflow"));
}

}  // namespace
}  // namespace talweg::test
