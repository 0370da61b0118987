#include <ranges>

#include "core/compare/least_imbalance.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/data.hpp"

namespace talweg::test {
namespace {

class Quantile : public OnBackend {};

TEST_P(Quantile, OfOneColumnIsItsWeightedOrderStatistic) {
  const Vector ones(5, 1.0);
  const Vector y{9, 1, 4, 4, 30};
  const Vector weights{1, 2, 1, 1, 5};
  const Design design = make_design(MatrixView::by_rows(ones.data(), 5, 1), y,
                                    {.intercept = false, .weights = weights});
  for (const auto& [quantile, expected] : {std::pair{0.1, 1.0}, {0.3, 4}, {0.45, 9}, {0.55, 30}}) {
    EXPECT_NEAR(fit_here(design, {.loss = Loss::quantile, .quantile = quantile}).coefficients[0],
                expected, 1e-13);
  }
}

TEST_P(Quantile, OfManyRowsPassesThroughOneForEachTerm) {
  const Sample sample = Sample::random(10'007, 2, 1);
  const Fit result = fit_here(sample.design(), {.loss = Loss::quantile, .quantile = 0.9});
  ASSERT_EQ(result.status, Status::converged);
  int on = 0;
  int below = 0;
  for (const auto [target, fitted] :
       std::views::zip(sample.y, predict(result.model, sample.view()))) {
    on += std::abs(target - fitted) <= 1e-12 ? 1 : 0;
    below += target < fitted - 1e-12 ? 1 : 0;
  }
  EXPECT_EQ(on, 3);
  EXPECT_THAT(below, testing::AllOf(testing::Ge(9004), testing::Le(9006)));
  EXPECT_EQ(result.passes.cuda > 2, result.backend == "cuda");
}

TALWEG_TEST_ON(Quantile, main_backends());

TEST(LeastImbalance, IsWhatTheRangesCannotTakeUp) {
  const std::vector<RangedMultiple> multiples{{{1, 1}, -1, 1}, {{1, -1}, -1, 1}};
  EXPECT_LT(least_imbalance({1.5, 0.5}, multiples), 1e-10);
  EXPECT_GE(least_imbalance({1.5, 0.7}, multiples), 0.1 - 1e-15);
}

}  // namespace
}  // namespace talweg::test
