// What a whole command asks of the card and of the CPU, as the stand-in counts it.
#include <fmt/format.h>

#include "core/batch/tune.hpp"
#include "core/dataset/backends.hpp"
#include "core/solve/fit.hpp"
#include "tests/standin/control.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/problems.hpp"

namespace talweg::test {
namespace {

class Residency : public OnBackend {
 protected:
  /// `command` runs on a new card, and returns its fit.
  template <class Command>
  void expect_resident(const Sample& sample, double cpu_passes, Command command) const {
    const standin::Counts before = standin::counts();
    std::string reason;
    const std::shared_ptr<Backend> cpu = open_cpu(2);
    const std::shared_ptr<Backend> card = open_backend(GetParam(), reason);
    Executor executor(cpu, card, OnFault::fail);
    const Fit fit = command(executor);
    const standin::Counts after = standin::counts();

    ASSERT_TRUE(usable(fit.status)) << fit.message;
    EXPECT_EQ(fit.backend, "cuda");
    EXPECT_THAT(fit.plan, testing::HasSubstr(" in "));
    EXPECT_LE(after.handles - before.handles, 1);
    EXPECT_EQ(fit.bytes_uploaded, after.bytes_uploaded - before.bytes_uploaded);
    // Coefficients and lists go up too, but they come to less than the rows.
    const auto bytes = static_cast<Index>(sizeof(double) * (sample.x.size() + sample.y.size()));
    EXPECT_GE(fit.bytes_uploaded, bytes);
    EXPECT_LT(fit.bytes_uploaded, 2 * bytes);
    EXPECT_NEAR(fit.passes.cpu, cpu_passes, 1e-9);
    EXPECT_GE(fit.passes.cuda, 1);
    if (fit.options.lambda == 0 && sample.rows > sample.columns) {
      EXPECT_NEAR(fit.passes.cuda, card->usage().rows_read / static_cast<double>(sample.rows),
                  1e-6);
    }
  }
};

TEST_P(Residency, AFitUploadsOnceAndCostsTheCpuOnePass) {
  for (const Case& each : varied_cases(1500)) {
    SCOPED_TRACE(each.name);
    expect_resident(each.sample, 1, [&](Executor& executor) {
      return fit_on(executor, each.sample.design(each.degree), each.options);
    });
  }
}

TEST_P(Residency, TuneUploadsOnceAndCostsTheCpuAtMostTwoPasses) {
  for (const Case& each : varied_cases(2500)) {
    if (each.sample.rows < each.sample.columns) continue;
    SCOPED_TRACE(each.name);
    TuneOptions lists{.lambdas = {0.1, 0.001}, .folds = 2};
    if (each.degree > 1) lists.degrees = {1, each.degree};
    const auto folds = matrix_folds(each.sample.view(), each.sample.y, {}, each.options, lists);
    expect_resident(
        each.sample, each.options.loss == Loss::squared ? 1 : 2,
        [&](Executor& executor) { return tune_on(&executor, *folds, 1, each.options, lists).fit; });
  }
}

TEST_P(Residency, ASecondFitAllocatesOnlyItsRows) {
  const Sample sample = Sample::random(300, 6, 1);
  const auto allocations = [&] {
    const int before = standin::counts().allocations;
    fit_here(sample.design(), {.loss = Loss::huber});
    return standin::counts().allocations - before;
  };
  EXPECT_GT(allocations(), 8);
  EXPECT_EQ(allocations(), 3);  // Values, targets and margins.
}

TALWEG_TEST_ON(Residency, std::vector<std::string>{"standin_forward"});

}  // namespace
}  // namespace talweg::test
