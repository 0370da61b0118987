#include "core/solve/fit.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/problems.hpp"

namespace talweg::test {
namespace {

using enum Arithmetic;

class Plans : public OnBackend {
 protected:
  void expect_one_answer(const Sample& sample, const FitOptions& options,
                         const std::vector<Plan>& plans) const {
    const Fit expected = fit(sample.design(), options);
    for (const Plan& plan : plans) {
      SCOPED_TRACE(plan.name());
      Executor here = executor();
      const Fit result = fit_on(here, sample.design(), options, plan);
      EXPECT_EQ(result.status, Status::converged);
      // Only the gradients' arithmetic may have been raised.
      EXPECT_THAT(result.plan, testing::StartsWith(plan.name().substr(0, plan.name().find(','))));
      EXPECT_LT(relative_error(result.coefficients, expected.coefficients), 1e-10);
    }
  }

  std::vector<Plan> proximal_{
      {Direction::proximal},
      {Direction::proximal, HessianForm::stored, float32},
      {Direction::proximal, HessianForm::stored, double_double, double_double},
      {Direction::proximal, HessianForm::implicit}};
  Sample sample_ = Sample::random(90, 14, 3);
};

TEST_P(Plans, EachGivesTheSameRidgeFit) {
  for (const Loss loss : {Loss::squared, Loss::logistic}) {
    std::vector<Plan> plans = proximal_;
    plans.push_back({Direction::conjugate_gradients});
    for (const Arithmetic hessian : {float32, float64, double_double}) {
      plans.push_back({Direction::cholesky, {}, hessian, std::max(hessian, float64)});
      if (loss == Loss::squared)
        plans.push_back({Direction::dual, {}, hessian, std::max(hessian, float64)});
    }
    expect_one_answer(for_loss(sample_, loss), {.loss = loss, .lambda = 0.1}, plans);
  }
}

TEST_P(Plans, EachGivesTheSameElasticNet) {
  proximal_.push_back({Direction::proximal, HessianForm::working_set});
  for (const Loss loss : {Loss::squared, Loss::poisson})
    expect_one_answer(for_loss(sample_, loss), {.loss = loss, .lambda = 0.1, .l1_ratio = 0.7},
                      proximal_);
}

TALWEG_TEST_ON(Plans, main_backends());

TEST(PlanInUse, FollowsTheShape) {
  const auto plan_of = [](Index rows, Index columns, const FitOptions& options) {
    return fit(for_loss(Sample::random(rows, columns, 1), options.loss).design(), options).plan;
  };
  EXPECT_EQ(plan_of(9000, 5, {}), "Cholesky in float64, gradients in float64");
  EXPECT_EQ(plan_of(20, 2, {}), "Cholesky in float64, gradients in double-double");
  EXPECT_THAT(plan_of(9000, 90, {.standard_errors = false}),
              testing::StartsWith("Cholesky in float32"));
  EXPECT_THAT(plan_of(50, 900, {.lambda = 1}), testing::StartsWith("dual"));
  EXPECT_THAT(plan_of(100, 900, {.lambda = 0.5, .p = 1}), testing::HasSubstr("working set"));
  EXPECT_THAT(plan_of(50, 900, {.lambda = 1, .p = 1.5}), testing::HasSubstr("Woodbury"));
  EXPECT_THAT(plan_of(900, 200, {.loss = Loss::logistic, .lambda = 0.1}),
              testing::StartsWith("conjugate gradients"));
}

}  // namespace
}  // namespace talweg::test
