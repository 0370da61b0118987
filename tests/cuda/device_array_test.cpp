// Rows that are already on a card. In the stand-in, a stray read of them crashes.
#include <dlfcn.h>
#include <fmt/format.h>

#include "core/dataset/backends.hpp"
#include "core/dataset/device_rows.hpp"
#include "tests/standin/control.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/files.hpp"
#include "tests/support/problems.hpp"

namespace talweg::test {
namespace {

template <class... Arguments>
void call_driver(const char* name, Arguments... arguments) {
  void* function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
  ASSERT_EQ(reinterpret_cast<int (*)(Arguments...)>(function)(arguments...), 0) << name;
}

/// The public calls, with arrays that are made as another library would make them.
class DeviceArrays : public OnBackend {
 protected:
  void SetUp() override {
    OnBackend::SetUp();
    if (!backend_) return;
    if (!real()) return use_cuda_module(build_folder() / "lib/libtalweg_standin.so");
    void* context = nullptr;
    call_driver("cuDevicePrimaryCtxRetain", &context, 0);
    call_driver("cuCtxSetCurrent", context);
  }

  void TearDown() override {
    standin::inject(standin::Fault::none);
    use_cuda_module(build_folder() / "lib/libtalweg_cuda.so");
    for (void* array : arrays_) real() ? call_driver("cuMemFree_v2", array) : standin_free(array);
  }

  bool real() const { return GetParam().starts_with("gpu"); }

  template <class T>
  std::span<const T> place(const std::vector<T>& values, void* stream = nullptr) {
    const std::size_t bytes = values.size() * sizeof(T);
    if (bytes == 0) return {};
    void*& array = arrays_.emplace_back();
    if (real()) {
      call_driver("cuMemAlloc_v2", &array, bytes);
      call_driver("cuMemcpyHtoD_v2", array, values.data(), bytes);
    } else {
      array = standin_place(values.data(), bytes, 0, stream);
    }
    return {static_cast<const T*>(array), values.size()};
  }

  template <class T>
  std::vector<T> fetch(const void* array, Index count) const {
    std::vector<T> values(count);
    real() ? call_driver("cuMemcpyDtoH_v2", values.data(), array, count * sizeof(T))
           : standin_read(values.data(), array, count * sizeof(T));
    return values;
  }

  MatrixView columns_of(const Sample& sample) {
    return MatrixView::by_rows(place(sample.x).data(), sample.rows, sample.columns).on_card(0);
  }

  Design on_card(const Sample& sample, int degree = 1) {
    return make_design(columns_of(sample), place(sample.y),
                       {.degree = degree, .weights = place(sample.weights)});
  }

  static void expect_same(const Fit& found, const Fit& expected, double metric_error = 1e-9) {
    ASSERT_EQ(found.status, expected.status) << found.message;
    EXPECT_LT(relative_error(found.coefficients, expected.coefficients), 1e-10);
    EXPECT_EQ(found.metrics.size(), expected.metrics.size());
    for (const Metric& metric : expected.metrics) {
      const double value = metric.value.value_or(0);
      EXPECT_NEAR(found.metric(metric.name).value_or(0), value,
                  metric_error * (1 + std::abs(value)))
          << metric.name;
    }
  }

  std::vector<void*> arrays_;
};

TEST_P(DeviceArrays, GiveTheHostsFits) {
  for (Case each : varied_cases(300)) {
    SCOPED_TRACE(each.name);
    for (Index i = 0; i < each.sample.rows; ++i)
      each.sample.weights.push_back(static_cast<double>(i % 4) / 2);
    each.options.standard_errors = each.options.method != Method::plain;
    const Fit found = fit(on_card(each.sample, each.degree), each.options);
    const Fit expected = fit(each.sample.design(each.degree), each.options);
    expect_same(found, expected);
    EXPECT_EQ(found.backend, "cuda");
    EXPECT_EQ(found.warnings, expected.warnings);
    ASSERT_EQ(found.inference.size(), expected.inference.size());
    if (expected.inference.empty()) continue;
    EXPECT_NEAR(found.inference[1]->standard_error, expected.inference[1]->standard_error, 1e-9);
  }
}

TEST_P(DeviceArrays, AreReadInAnyLayoutAndLeftUnchanged) {
  const Sample sample = Sample::random(133, 19, 3);
  const auto check = [&]<class T>(T, Index row_stride, Index column_stride) {
    SCOPED_TRACE(fmt::format("{} bytes, strides {}, {}", sizeof(T), row_stride, column_stride));
    constexpr Index kMiddle = 6000;
    std::vector<T> values(2 * kMiddle, T{1e30F});
    for (Index k = 0; k < std::ssize(sample.x); ++k)
      values[kMiddle + k / 19 * row_stride + k % 19 * column_stride] = static_cast<T>(sample.x[k]);
    MatrixView host = MatrixView::by_rows(&values[kMiddle], sample.rows, sample.columns);
    host.row_stride = row_stride;
    host.column_stride = column_stride;
    const T* placed = place(values).data();
    MatrixView card = host.on_card(0);
    card.data = placed + kMiddle;

    const Fit expected = fit(make_design(host, sample.y));
    const Design design = make_design(card, sample.y);  // The target is on the host.
    expect_same(fit(design), expected);
    expect_same(fit(design, {.backend = BackendChoice::cpu}), expected);
    const DeviceArray found = predict_on_device(expected.model, card);
    const std::vector<T> predictions = fetch<T>(found.data.get(), found.rows);
    EXPECT_THAT(Vector(predictions.begin(), predictions.end()),
                near(predict(expected.model, host), 200 * std::numeric_limits<T>::epsilon()));
    EXPECT_EQ(fetch<T>(placed, std::ssize(values)), values);
  };
  for (const auto& [row_stride, column_stride] :
       {std::pair{19, 1}, {23, 1}, {1, 133}, {1, 140}, {41, 2}, {-20, 1}, {1, -135}}) {
    check(0.0, row_stride, column_stride);
    check(0.0F, row_stride, column_stride);
  }
}

TEST_P(DeviceArrays, SendTheHostOnlyASample) {
  Sample sample = for_loss(Sample::random(70'000, 2, 5), Loss::logistic);
  for (Index i = 0; i < sample.rows; ++i)
    sample.weights.push_back(0.3 * static_cast<double>(i % 3));
  const Design design = on_card(sample);
  for (const Loss loss : {Loss::squared, Loss::logistic}) {
    const standin::Counts before = standin::counts();
    const Fit found = fit(design, {.loss = loss});
    // The AUC of so many rows comes from bins, which take 256 kB.
    EXPECT_LT(standin::counts().bytes_downloaded - before.bytes_downloaded,
              loss == Loss::squared ? 20'000 : 320'000);
    EXPECT_LT(found.bytes_uploaded, 100'000);
    EXPECT_LT(found.passes.cpu, 0.01);
    const Fit expected = fit(sample.design(), {.loss = loss});
    expect_same(found, expected, 1e-6);
    EXPECT_NEAR(found.metric("accuracy").value_or(0), expected.metric("accuracy").value_or(0),
                1e-12);
  }
}

TEST_P(DeviceArrays, AreTunedAndCompared) {
  for (const Loss loss : {Loss::squared, Loss::logistic}) {
    Sample sample = for_loss(Sample::random(200, 3, 6), loss);
    for (Index i = 0; i < sample.rows; ++i) sample.weights.push_back(static_cast<double>(i % 3));
    const TuneOptions lists{.lambdas = {0.1, 0.001}, .folds = 3};
    const Tuning found = tune(columns_of(sample), place(sample.y),
                              {.weights = place(sample.weights)}, {.loss = loss}, lists);
    const Tuning expected =
        tune(sample.view(), sample.y, {.weights = sample.weights}, {.loss = loss}, lists);
    expect_same(found.fit, expected.fit);
    EXPECT_EQ(found.fit.backend, "cuda");
    EXPECT_THAT(found.candidates[0].fold_errors, near(expected.candidates[0].fold_errors, 1e-7));
    ASSERT_EQ(found.held_out.size(), expected.held_out.size());
    for (std::size_t k = 0; k < expected.held_out.size(); ++k)
      EXPECT_NEAR(*found.held_out[k].value, *expected.held_out[k].value, 1e-7);
    EXPECT_TRUE(compare(on_card(sample), {.loss = loss}, {.require_cuda = true}).agree);
  }
}

TEST_P(DeviceArrays, NameWhatIsWrongWithThem) {
  Sample sample = Sample::random(50, 3, 7);
  EXPECT_THAT([&] { fit(make_design(sample.view().on_card(0), sample.y)); },
              refuses("not a dense, aligned array in the memory of GPU 0"));
  EXPECT_THAT([&] { fit(on_card(sample), {.loss = Loss::logistic}); },
              refuses("row 1 of the target"));
  const Model model = fit(sample.design()).model;
  EXPECT_THAT([&] { predict_on_device(model, sample.view()); }, refuses("not on a card"));
  EXPECT_THAT([&] { predict_on_device(model, columns_of(Sample::random(5, 2, 1))); },
              refuses("takes 3 columns"));
  sample.x[3 * 41 + 1] = NAN;
  EXPECT_THAT([&] { fit(on_card(sample)); }, refuses("row 42 of column c2 is nan"));
}

TALWEG_TEST_ON(DeviceArrays, (std::vector<std::string>{"standin_shuffled", "gpu"}));

class StandInArrays : public DeviceArrays {
 protected:
  Sample sample_ = Sample::random(400, 5, 8);
};

TEST_P(StandInArrays, CannotBeReadByTheHost) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const MatrixView columns = columns_of(sample_);
  EXPECT_DEATH(std::exit(columns(3, 1) > 0 ? 0 : 1), "");
  EXPECT_EXIT(std::exit(sample_.view()(3, 1) == sample_.x[16] ? 0 : 1), testing::ExitedWithCode(0),
              "");
}

TEST_P(StandInArrays, AreWaitedForOnTheirStream) {
  for (const bool named : {true, false}) {
    void* stream = standin_make_stream();
    const MatrixView late = MatrixView::by_rows(place(sample_.x, stream).data(), 400, 5)
                                .on_card(0, named ? stream : nullptr);
    const Model model = fit(sample_.design()).model;
    const DeviceArray found = predict_on_device(model, late);
    EXPECT_EQ(std::isnan(fetch<double>(found.data.get(), 1)[0]), !named);
  }
}

TEST_P(StandInArrays, ComeToTheHostIfTheCardFails) {
  const Design design = on_card(for_loss(sample_, Loss::logistic));
  const FitOptions logistic{.loss = Loss::logistic};
  const Fit expected = fit(on_host(design), logistic);
  fit(design, logistic);  // The card has started.
  for (const auto fault : {standin::Fault::out_of_memory, standin::Fault::failed_launch}) {
    for (int spared = 0;; spared += 1 + spared / 8) {
      standin::inject(fault, spared);
      const Fit found = fit(design, logistic);
      expect_same(found, expected);
      if (found.backend == "cuda") break;
      EXPECT_THAT(found.warnings, testing::ElementsAre(testing::HasSubstr("the CPU took over")));
    }
  }
  standin::inject(standin::Fault::lost_device);
  EXPECT_THROW(fit(design, logistic), BackendError);  // The rows went with it.
}

TEST_P(StandInArrays, ALastingFaultShowsInTheSample) {
  const Design design = on_card(sample_);
  const FitOptions options{.standard_errors = true};
  const Fit expected = fit(sample_.design(), options);
  for (const auto fault : {standin::Fault::wrong_entry, standin::Fault::wrong_gram}) {
    standin::inject(fault);
    const Fit found = fit(design, options);
    EXPECT_THAT(found.warnings, testing::ElementsAre(testing::HasSubstr("rejected its answer")));
    EXPECT_EQ(found.inference[5]->standard_error, expected.inference[5]->standard_error);
  }
}

TALWEG_TEST_ON(StandInArrays, std::vector<std::string>{"standin_forward"});

}  // namespace
}  // namespace talweg::test
