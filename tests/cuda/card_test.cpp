// How a card is chosen, started and shared, on stand-ins that claim real cards' specifications.
#include <fmt/format.h>

#include <cstdlib>

#include "core/dataset/backends.hpp"
#include "core/solve/fit.hpp"
#include "core/solve/rates.hpp"
#include "talweg/many_fits.hpp"
#include "tests/standin/control.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/files.hpp"
#include "tests/support/problems.hpp"

namespace talweg::test {
namespace {

using testing::HasSubstr;

// As NVIDIA publishes them.
constexpr standin::Model kRtx3060{"RTX 3060", 86, 28, 1777, 7501, 192, 64};
constexpr standin::Model kRtx4090{"RTX 4090", 89, 128, 2520, 10501, 384, 64};
constexpr standin::Model kH100{"H100", 90, 132, 1980, 2619, 5120, 2};

/// Sixteen cores with AVX2.
constexpr Throughput kWorkstation{2.56e11, 8e10, 0, 1e-8, 0, 2.56e11, 5.12e11};

class Cards : public testing::Test {
 protected:
  Cards() {
    setenv("XDG_CACHE_HOME", cache_.path("").c_str(), 1);
    install(1);
  }

  ~Cards() override {
    standin::inject(standin::Fault::none);
    use_cuda_module(build_folder() / "lib/libtalweg_cuda.so");
    standin::set_cards(1);
    EXPECT_EQ(standin::live_resources(), 0);
    unsetenv("XDG_CACHE_HOME");
  }

  static void install(int count, const standin::Model& model = {}) {
    standin::inject(standin::Fault::none);
    use_cuda_module(build_folder() / "lib/libtalweg_standin.so");
    standin::set_cards(count, model);
  }

  /// Of a matrix that is never read.
  static Workload work(double rows, Index columns, const FitOptions& options) {
    Design design = Sample::random(1, columns, 1).design();
    design.rows.columns.rows = static_cast<Index>(rows);
    return workload_of(design, options);
  }

  static FitOptions plain_steps_of(double steps, GradientSource source) {
    return {.method = Method::plain,
            .steps = static_cast<Index>(steps),
            .plain = {.gradient = source},
            .threads = 2};
  }

  Scratch cache_;
  Sample sample_ = Sample::random(200, 4, 1);
};

TEST_F(Cards, TheirRatesFollowTheirSpecifications) {
  // Gigabytes and teraflops a second, from the data sheets.
  struct Peaks {
    standin::Model model;
    double memory, float32, float64;
  };
  for (const Peaks& card :
       {Peaks{kRtx3060, 360, 12.74, 0.199}, {kRtx4090, 1008, 82.6, 1.29}, {kH100, 3350, 67, 67}}) {
    SCOPED_TRACE(card.model.name);
    install(1, card.model);
    const Throughput rates = borrow_cuda(0)->throughput();
    EXPECT_NEAR(rates.memory_bytes / card.memory / 1e9, 0.8, 0.01);
    EXPECT_NEAR(2 * rates.float32_multiply_adds / card.float32 / 1e12, 0.5, 0.01);
    EXPECT_NEAR(2 * rates.gram_multiply_adds / card.float64 / 1e12, 0.7, 0.11);
    EXPECT_EQ(rates.slow_float64(), card.float64 < 10);
  }
}

TEST_F(Cards, EachGetsTheWorkThatItWins) {
  const auto winners = [&](const Workload& workload) {
    std::string names;
    for (const standin::Model& model : {kRtx3060, kRtx4090, kH100}) {
      install(1, model);
      const Throughput rates = borrow_cuda(0, 16)->throughput();
      if (gpu_seconds(workload, rates, kWorkstation) < estimated_seconds(workload, kWorkstation))
        names += fmt::format("[{}]", model.name);
    }
    return names;
  };
  constexpr auto kAll = "[RTX 3060][RTX 4090][H100]";
  // The upload alone takes longer than the CPU's few passes.
  EXPECT_EQ(winners(work(1e7, 100, {})), "");
  EXPECT_EQ(winners(work(1e8, 100, {})), "");
  EXPECT_EQ(winners(work(1e5, 5000, {.lambda = 1})), kAll);
  // Standard errors need a float64 Gram matrix.
  EXPECT_EQ(winners(work(1e5, 5000, {.standard_errors = true})), "[RTX 4090][H100]");
  EXPECT_EQ(winners(work(1e7, 100, plain_steps_of(1e4, GradientSource::rows))), kAll);
  EXPECT_EQ(winners(work(1000, 14, plain_steps_of(1e9, GradientSource::gram))), "");
}

TEST_F(Cards, AJobThatStaysOnTheCpuMakesNoContext) {
  const FitOptions options = plain_steps_of(1e9, GradientSource::gram);
  Workload sweep = work(1000, 14, options);
  sweep.runs = 16;
  standin::set_cards(1, {.megahertz = 100, .float64_slowness = 64});
  Fit described;
  choose_backend(options, sweep).describe(described);
  EXPECT_EQ(described.backend, "cpu");
  EXPECT_THAT(described.backend_reason, HasSubstr("s on test stand-in"));
  EXPECT_EQ(standin::contexts(), 0);

  install(1, kH100);
  sweep.runs = 10'000;
  EXPECT_FALSE(choose_backend(options, sweep).on_cpu());
  EXPECT_EQ(standin::contexts(), 1);

  install(1, kH100);
  standin::inject(standin::Fault::no_context);
  choose_backend(options, sweep).describe(described);
  EXPECT_THAT(described.backend_reason, HasSubstr("CUDA is unavailable: selecting the GPU"));
}

TEST_F(Cards, TheCallersCardIsPutBackAndNoOtherIsTouched) {
  for (const int callers : {-1, 1}) {
    install(3);
    if (callers >= 0) standin::make_current(callers);
    const FitOptions options{.backend = BackendChoice::cuda, .device = 2};
    EXPECT_EQ(fit(sample_.design(), options).backend, "cuda");
    standin::inject(standin::Fault::failed_launch, 3);
    EXPECT_THROW(fit(sample_.design(), options), BackendError);
    use_cuda_module({});  // It frees the handles.
    EXPECT_EQ(standin::current_card(), callers);
    EXPECT_EQ(standin::contexts(), callers >= 0 ? 0b110 : 0b100);
  }
}

TEST_F(Cards, RanksTakeTurnsAtTheCardsThatTheySee) {
  const auto card_of = [&](int cards, int device, int rank) {
    install(cards);
    fit(sample_.design(), {.backend = BackendChoice::cuda, .device = device, .local_rank = rank});
    return std::countr_zero(standin::contexts());
  };
  EXPECT_EQ(card_of(1, 0, 3), 0);
  EXPECT_EQ(card_of(4, 0, 3), 3);
  EXPECT_EQ(card_of(4, 2, 3), 1);
  EXPECT_THROW(card_of(1, 1, 1), BackendError);
}

TEST_F(Cards, ASecondFitKeepsTheHandlesButNoMemory) {
  const FitOptions options{.backend = BackendChoice::cuda};
  const double free_bytes = open_cuda(0)->free_bytes();
  fit(Sample::random(3000, 20, 1).design(), options);
  const int handles = standin::counts().handles;
  fit(sample_.design(), options);
  EXPECT_EQ(standin::counts().handles, handles);
  EXPECT_NEAR(open_cuda(0)->free_bytes(), free_bytes, 1000);
}

TEST_F(Cards, ThrustsLackOfMemoryIsAFaultLikeAnyOther) {
  const std::vector<int> folds(sample_.rows);
  RowBlock rows = sample_.design().rows;
  rows.folds = folds;
  const std::unique_ptr<Backend> card = open_cuda(0);
  const std::unique_ptr<ResidentRows> resident = card->load(rows);
  standin::inject(standin::Fault::out_of_memory);
  EXPECT_THAT([&] { resident->select({.held_out = true}); },
              testing::ThrowsMessage<BackendError>(HasSubstr("bad_alloc")));
}

TEST_F(Cards, NoLaunchGrowsWithTheJob) {
  const std::unique_ptr<Backend> card = open_cuda(0, 1, 2);
  const auto longest = [&](Index rows, Index runs, Index steps) {
    const Sample sample = Sample::random(rows, 2, 1);
    const Design design = sample.design(3);
    const Vector zeros(design.terms.size());
    const ExtendedVector ones(zeros.size(), to_extended(1.0));
    std::vector<talweg::Run> batch(runs, {{.step = 1e-9}, {}, zeros, zeros, zeros});
    standin::take_longest_launch();
    const std::unique_ptr<ResidentRows> resident = card->load(design.rows);
    for (const Arithmetic arithmetic : {Arithmetic::float64, Arithmetic::double_double})
      resident->evaluate({design.terms, ones, {}, arithmetic}, {SecondOrder::moments, arithmetic});
    resident->advance(design.terms, {}, batch, steps);
    card->load(Quadratic{Vector(zeros.size() * zeros.size()), zeros, zeros, zeros})
        ->advance(batch, 20 * steps);
    return standin::take_longest_launch();
  };
  // The limit is 2¹⁶ terms, and each takes a few multiply-adds. Whole, these would take millions.
  EXPECT_THAT(longest(40'000, 1, 1), testing::AllOf(testing::Gt(1 << 16), testing::Lt(1 << 19)));
  EXPECT_LT(longest(200, 1, 300), 1 << 19);
  EXPECT_LT(longest(200, 200, 1), 1 << 19);
}

TEST_F(Cards, RowsGoUpWhileEarlierOnesAreMultiplied) {
  for (const auto& [rows, columns] : {std::pair{9000, 40}, {1500, 260}}) {
    const Sample sample = Sample::random(rows, columns, 2);
    const int before = standin::counts().products_before_uploads;
    const Fit found = fit(sample.design(), {.backend = BackendChoice::cuda});
    EXPECT_GT(standin::counts().products_before_uploads, before);
    EXPECT_LT(relative_error(found.coefficients, fit(sample.design()).coefficients), 1e-12);
  }
}

TEST_F(Cards, OnlyAWorkstationsCardSteersInFloat32) {
  const Sample sample = Sample::random(1000, 225, 3);
  const Fit expected = fit(sample.design(), {.standard_errors = true});
  for (const int slowness : {2, 64}) {
    install(1, {.float64_slowness = slowness});
    const int before = standin::counts().float32_products;
    const Fit found = fit(sample.design(), {.backend = BackendChoice::cuda});
    EXPECT_THAT(found.plan,
                HasSubstr(slowness == 64 ? "Cholesky in float32" : "Cholesky in float64"));
    EXPECT_EQ(standin::counts().float32_products > before, slowness == 64);
    EXPECT_LT(relative_error(found.coefficients, expected.coefficients), 1e-13);
  }
}

TEST_F(Cards, AWorkstationsCardTakesABatchsFirstStepsInFloat32) {
  const Sample sample = for_loss(Sample::random(9000, 3, 4), Loss::logistic);
  for (const double lambda : {0.0, 0.01}) {
    FitOptions options{.loss = Loss::logistic, .lambda = lambda, .p = 1, .bootstrap = 5};
    const Fit expected = fit(sample.design(), options);
    options.backend = BackendChoice::cuda;
    std::vector<int> float64_products;
    for (const int slowness : {2, 64}) {
      install(1, {.float64_slowness = slowness});
      const standin::Counts before = standin::counts();
      const Fit found = fit(sample.design(), options);
      EXPECT_THAT(found.bootstrap->replicates, near(expected.bootstrap->replicates, 1e-10));
      EXPECT_EQ(standin::counts().float32_products > before.float32_products, slowness == 64);
      float64_products.push_back(standin::counts().float64_products - before.float64_products);
    }
    EXPECT_LT(float64_products[1], float64_products[0] - 4);
  }
}

TEST_F(Cards, MeasuredRatesDecideLaterPlans) {
  const std::vector<BackendStatus> measured = measure_devices(0, 1);
  const auto rate = [&](std::size_t backend, const std::string& name) {
    return std::ranges::find(measured.at(backend).rates, name, &MeasuredRate::name)->measured;
  };
  EXPECT_DOUBLE_EQ(known_rates(*open_cpu(1)).memory_bytes, rate(0, "bytes_read_per_second"));
  EXPECT_DOUBLE_EQ(known_rates(*borrow_cuda(0, 1)).upload_bytes,
                   rate(1, "bytes_uploaded_per_second"));

  // By its specification the stand-in wins this, but it is thousands of times slower than the CPU.
  const FitOptions options = plain_steps_of(1e4, GradientSource::rows);
  const Workload steps = work(1e6, 100, options);
  EXPECT_TRUE(choose_backend(options, steps).on_cpu());
  for (const char* damaged :
       {"", "[1", "[]", R"({"test stand-in, not a GPU": {"seconds_to_start": 3}})"}) {
    cache_.write("talweg/rates.json", damaged);
    EXPECT_FALSE(choose_backend(options, steps).on_cpu()) << damaged;
  }
}

}  // namespace
}  // namespace talweg::test
