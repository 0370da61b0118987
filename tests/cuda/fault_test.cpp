#include "core/solve/fit.hpp"

#include "core/compare/compare.hpp"
#include "core/dataset/backends.hpp"
#include "tests/standin/control.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/data.hpp"

namespace talweg::test {
namespace {

using standin::Fault;
using testing::ElementsAre;
using testing::HasSubstr;

class Faults : public OnBackend {
 protected:
  void TearDown() override {
    standin::inject(Fault::none);
    backend_.reset();
    EXPECT_EQ(standin::live_resources(), 0);
  }

  Fit fit_with(Fault fault, int spared, bool may_fall_back, const FitOptions& options) const {
    // A new card, which has yet to allocate its buffers.
    std::string reason;
    Executor executor(open_cpu(1), open_backend(GetParam(), reason),
                      may_fall_back ? OnFault::fall_back : OnFault::fail);
    standin::inject(fault, spared);
    return fit_on(executor, sample_.design(), options);
  }

  Sample sample_ = Sample::random(150, 4, 1);
};

TEST_P(Faults, AtEveryCallTheCpuFinishesOrTheErrorIsClear) {
  const FitOptions steps{.method = Method::plain,
                         .steps = 20,
                         .plain = {.step = 0.01, .gradient = GradientSource::rows}};
  for (const FitOptions& options : {FitOptions{}, steps}) {
    const Fit expected = fit(sample_.design(), options);
    for (const Fault fault : {Fault::out_of_memory, Fault::failed_launch, Fault::lost_device}) {
      int spared = 0;
      for (;; ++spared) {
        const Fit result = fit_with(fault, spared, true, options);
        EXPECT_EQ(result.status, expected.status);
        EXPECT_LT(relative_error(result.coefficients, expected.coefficients), 1e-14);
        if (result.backend == "cuda") break;
        EXPECT_THAT(result.warnings, ElementsAre(HasSubstr("the CPU took over")));
        // The last calls vary with the length of the bursts.
        if (spared > 3) continue;
        EXPECT_THAT([&] { fit_with(fault, spared, false, options); },
                    testing::ThrowsMessage<BackendError>(HasSubstr("the cuda backend failed: ")));
      }
      EXPECT_GT(spared, 3);
    }
  }
}

TEST_P(Faults, RowsBeyondTheCardsMemoryPassThroughInSlices) {
  constexpr std::size_t kCapacity = 500'000;
  Sample sample = Sample::random(12'001, 6, 2);
  for (double& target : sample.y) target = target > 3 ? 1 : 0;
  ASSERT_GT(sample.x.size() * sizeof(double), kCapacity);
  standin::set_capacity(kCapacity);
  const FitOptions steps{.method = Method::plain,
                         .steps = 3,
                         .plain = {.step = 0.1, .gradient = GradientSource::rows}};
  for (const FitOptions& options : {FitOptions{}, FitOptions{.loss = Loss::logistic}, steps}) {
    const Fit result = fit_here(sample.design(), options);
    EXPECT_EQ(result.backend, "cuda");
    EXPECT_LT(relative_error(result.coefficients, fit(sample.design(), options).coefficients),
              1e-12);
  }
}

TEST_P(Faults, TheCpuResumesFromTheLastGoodWeights) {
  FitOptions options{.method = Method::plain, .steps = 3000, .plain = {.step = 1e-4}};
  const Fit expected = fit(sample_.design(), options);
  std::vector<Index> seen;
  options.on_progress = [&](const Progress& progress) {
    if (progress.total_steps > 0) seen.push_back(progress.steps);
    if (progress.total_steps > 0 && progress.steps > 10) standin::inject(Fault::lost_device);
    return true;
  };
  const Fit result = fit_with(Fault::none, 0, true, options);
  EXPECT_EQ(result.backend, "cpu");
  EXPECT_TRUE(std::ranges::is_sorted(seen));
  EXPECT_EQ(result.steps, 3000);
  EXPECT_LT(relative_error(result.coefficients, expected.coefficients), 1e-13);
}

TEST_P(Faults, TheFinalPassRejectsAWrongAnswer) {
  const Fit result = fit_with(Fault::wrong_gram, 0, true, {});
  EXPECT_EQ(result.status, Status::converged);
  EXPECT_EQ(result.coefficients, fit(sample_.design()).coefficients);
  EXPECT_THAT(result.warnings, ElementsAre(HasSubstr("rejected its answer")));
  EXPECT_THROW(fit_with(Fault::wrong_gram, 0, false, {}), BackendError);
}

TEST_P(Faults, CompareFindsOneWrongGramEntry) {
  standin::inject(Fault::wrong_entry);
  const Comparison result = compare_with(backend_, sample_.design(), {});
  EXPECT_FALSE(result.agree);
  EXPECT_EQ(result.pairs[1].worst().quantity, "Gram matrix");
}

TEST_P(Faults, TheHostWaitsNoMoreForALongBurstThanForAShortOne) {
  for (const auto& [rows, columns] : {std::pair{50, 3}, {130, 260}}) {
    const Sample sample = Sample::random(rows, columns, 2);
    const Design design = sample.design();
    const Vector zeros(columns + 1);
    const auto resident = backend_->load(design.rows);
    const auto quadratic = backend_->load(Quadratic{
        resident->evaluate({design.terms, {}, {}}, {SecondOrder::gram}).gram, zeros, zeros, zeros});
    for (const bool from_rows : {true, false}) {
      const auto waits_in = [&](Index steps) {
        talweg::Run run{{.step = 1e-6, .stop_change = 0}, {}, Vector(columns + 1, 1), zeros, zeros};
        const int before = standin::counts().host_waits;
        from_rows ? resident->advance(design.terms, {}, {&run, 1}, steps)
                  : quadratic->advance({&run, 1}, steps);
        EXPECT_EQ(run.progress.steps, steps);
        return standin::counts().host_waits - before;
      };
      waits_in(1);  // It allocates.
      EXPECT_EQ(waits_in(1), waits_in(6));
    }
  }
}

TALWEG_TEST_ON(Faults, std::vector<std::string>{"standin_forward"});

}  // namespace
}  // namespace talweg::test
