// One number of what the card returns is 5% off. No result may show it.
#include <fmt/format.h>

#include "core/batch/tune.hpp"
#include "core/dataset/backends.hpp"
#include "core/solve/fit.hpp"
#include "tests/standin/control.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/problems.hpp"

namespace talweg::test {
namespace {

using standin::Fault;

/// All the numbers that a user sees.
Vector numbers_of(const Fit& fit) {
  Vector numbers = fit.coefficients;
  for (const auto& term : fit.inference) numbers.push_back(term ? term->standard_error : 0);
  for (const Metric& metric : fit.metrics) numbers.push_back(metric.value.value_or(0));
  numbers.insert(numbers.end(), {fit.objective.value_or(0), fit.huber_delta.value_or(0),
                                 fit.stable_step.value_or(0), static_cast<double>(fit.rows),
                                 static_cast<double>(fit.status)});
  return numbers;
}

class WrongOutputs : public OnBackend {
 protected:
  void TearDown() override { standin::inject(Fault::none); }

  /// Spoils each download of `command` in turn. Returns how often the CPU took over.
  template <class Command>
  int expect_no_effect(Fault fault, Command command) const {
    const auto run = [&] {
      Executor executor(open_cpu(1), backend_, OnFault::fall_back);
      const Vector numbers = command(executor);
      return std::pair(numbers, executor.on_cpu());
    };
    standin::inject(Fault::none);
    const int before = standin::counts().downloads;
    const auto [expected, rejected] = run();
    const int downloads = standin::counts().downloads - before;
    EXPECT_FALSE(rejected);
    int caught = 0;
    for (int spared = 0; spared < downloads; ++spared) {
      for (const double place : {0.0, 0.3, 0.99}) {
        standin::inject(fault, spared);
        standin::set_wrong_place(place);
        const auto [numbers, on_cpu] = run();
        EXPECT_THAT(numbers, near(expected, 1e-7))
            << fmt::format("download {} of {}, at {}", spared, downloads, place);
        caught += on_cpu ? 1 : 0;
      }
    }
    return caught;
  }
};

TEST_P(WrongOutputs, ChangeNoFit) {
  for (Case each : varied_cases(60)) {
    SCOPED_TRACE(each.name);
    // An estimated δ is settled only to 2%.
    if (each.options.loss == Loss::huber) each.options.huber_delta = 0.5;
    // Plain steps are replayed only from time to time, so their fault must last.
    const Fault fault =
        each.options.method == Method::plain ? Fault::wrong_outputs : Fault::wrong_output;
    const auto command = [&](Executor& executor) {
      return numbers_of(fit_on(executor, each.sample.design(each.degree), each.options));
    };
    EXPECT_GT(expect_no_effect(fault, command), 0);
  }
}

TEST_P(WrongOutputs, ChangeNoStandardError) {
  Vector firms;
  Vector years;
  Vector weights;
  for (Index i = 0; i < 60; ++i) {
    firms.push_back(static_cast<double>(i % 13));
    years.push_back(std::floor(static_cast<double>(i) / 15));
    weights.push_back(static_cast<double>(1 + i % 3));
  }
  for (const Loss loss : {Loss::squared, Loss::poisson}) {
    const Sample sample = for_loss(Sample::random(60, 2, 1), loss);
    for (const MatrixTerms& terms :
         {MatrixTerms{.weights = weights, .offsets = years}, {.clusters = {firms, years}}}) {
      const FitOptions options{.loss = loss,
                               .standard_errors = true,
                               .errors = terms.clusters.empty() ? Errors::hc3 : Errors::hc1};
      const auto command = [&](Executor& executor) {
        return numbers_of(fit_on(executor, make_design(sample.view(), sample.y, terms), options));
      };
      EXPECT_GT(expect_no_effect(Fault::wrong_output, command), 0);
    }
  }
}

TEST_P(WrongOutputs, ChangeNoRanking) {
  const Sample tall = Sample::random(60, 3, 1);
  for (const Case& each :
       {Case{"Gram matrices", tall, {.p = 1}}, Case{"kernels", Sample::random(20, 70, 2), {}},
        Case{"passes", for_loss(tall, Loss::logistic), {.loss = Loss::logistic}}}) {
    SCOPED_TRACE(each.name);
    TuneOptions lists{.lambdas = {0.3, 0.03}, .folds = 2};
    if (each.name == "kernels") lists.lambdas = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10};
    const auto folds = matrix_folds(each.sample.view(), each.sample.y, {}, each.options, lists);
    const auto command = [&](Executor& executor) {
      const Tuning tuning = tune_on(&executor, *folds, 1, each.options, lists);
      Vector numbers = numbers_of(tuning.fit);
      for (const Candidate& candidate : tuning.candidates)
        numbers.push_back(candidate.error.value_or(0));
      for (const Metric& metric : tuning.held_out) numbers.push_back(metric.value.value_or(0));
      return numbers;
    };
    EXPECT_GT(expect_no_effect(Fault::wrong_output, command), 0);
  }
}

TALWEG_TEST_ON(WrongOutputs, std::vector<std::string>{"standin_forward"});

}  // namespace
}  // namespace talweg::test
