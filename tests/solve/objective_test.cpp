// Each loss with each penalty, against optimality conditions that are worked out here.
#include <fmt/format.h>

#include <cmath>

#include "core/compare/compare.hpp"
#include "tests/backend/by_hand.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/data.hpp"

namespace talweg::test {
namespace {

constexpr std::array kLosses{Loss::squared, Loss::huber, Loss::logistic, Loss::poisson};

Sample sample_for(Loss loss, Index rows, Index columns, std::uint64_t seed) {
  Random random(seed);
  Sample sample(
      rows, columns, [&](Index, Index j) { return random.normal() * (j % 2 == 0 ? 1 : 0.6) + 0.3; },
      [&](auto x) {
        const double signal = x[0] - x[1] / 2 + 1.5 * random.normal();
        if (loss == Loss::logistic) return signal > 0 ? 1.0 : 0.0;
        return loss == Loss::poisson ? std::floor(std::exp(signal / 3)) : signal;
      });
  for (Index i = 0; i < rows; ++i) sample.weights.push_back(static_cast<double>(i % 5) / 2);
  return sample;
}

/// The largest entry of the least subgradient of J, for a fit that was not standardised.
double breach(const Design& design, const Fit& fit) {
  const FitOptions& options = fit.options;
  const RoundedSums sums =
      sums_by_hand(design.rows, design.terms, {options.loss, fit.huber_delta.value_or(0)},
                   fit.coefficients, false);
  const double weight =
      std::accumulate(design.rows.weights.begin(), design.rows.weights.end(), 0.0);
  const double l1 = options.lambda * (options.p == 1 ? 1 : options.l1_ratio);
  double worst = std::abs(sums.gradient[0] / weight);
  for (std::size_t j = 1; j < fit.coefficients.size(); ++j) {
    const double slope = sums.gradient[j] / weight;
    const double value = fit.coefficients[j];
    const double pull = l1 + (options.lambda - l1) * std::pow(std::abs(value), options.p - 1);
    worst = std::max(
        worst, value == 0 ? std::abs(slope) - l1 : std::abs(slope + std::copysign(pull, value)));
  }
  return worst;
}

std::vector<FitOptions> penalties(Loss loss) {
  std::vector<FitOptions> all;
  for (const auto& [p, l1_ratio] : {std::pair{2.0, 0.0}, {1.0, 0.0}, {1.4, 0.0}, {2.0, 0.5}})
    all.push_back(
        {.loss = loss, .lambda = 0.04, .p = p, .l1_ratio = l1_ratio, .standardize = false});
  return all;
}

std::string describe(const FitOptions& options) {
  return fmt::format("{}, lambda {}, p {}, l1 ratio {}", name_of(options.loss), options.lambda,
                     options.p, options.l1_ratio);
}

class Objective : public OnBackend {
 protected:
  void expect_optimum(const Design& design, const FitOptions& options) const {
    const Fit result = fit_here(design, options);
    EXPECT_EQ(result.status, Status::converged) << describe(options);
    EXPECT_LT(breach(design, result), 1e-10) << describe(options);
  }
};

TEST_P(Objective, TheAutomaticMethodReachesEachOptimum) {
  for (const Loss loss : kLosses) {
    const Sample sample = sample_for(loss, 203, 4, 1);
    for (const int degree : {1, 2}) {
      expect_optimum(sample.design(degree), {.loss = loss, .standardize = false});
      for (const FitOptions& options : penalties(loss))
        expect_optimum(sample.design(degree), options);
    }
  }
}

TEST_P(Objective, SoItDoesWithMoreTermsThanRows) {
  for (const Loss loss : kLosses) {
    for (const Index columns : {70, 430}) {
      const Sample sample = sample_for(loss, 33, columns, 2);
      for (FitOptions options : penalties(loss)) {
        if (loss == Loss::huber) options.huber_delta = 0.5;
        expect_optimum(sample.design(), options);
      }
    }
  }
}

TEST_P(Objective, PlainStepsEndAtTheSameOptimum) {
  for (const Loss loss : kLosses) {
    const Sample sample = sample_for(loss, 65, 3, 3);
    for (FitOptions options : penalties(loss)) {
      const Fit optimum = fit_here(sample.design(), options);
      options.method = Method::plain;
      options.plain.stop_gradient = 1e-9;
      if (loss == Loss::poisson) options.plain.step = 0.3;
      const Fit stepped = fit_here(sample.design(), options);
      EXPECT_EQ(stepped.status, Status::converged) << describe(options);
      EXPECT_THAT(stepped.coefficients, near(optimum.coefficients, 1e-7)) << describe(options);
    }
  }
}

TEST_P(Objective, CompareAgreesWhereThereIsNoClosedForm) {
  for (const Loss loss : kLosses) {
    const Sample sample = sample_for(loss, 65, 3, 4);
    for (FitOptions options : penalties(loss)) {
      options.standardize = true;
      for (const Method method : {Method::automatic, Method::plain}) {
        options.method = method;
        if (method == Method::plain) {
          options.steps = 40;
          options.plain.step = 0.1;
        }
        const Comparison found =
            compare_with(GetParam() == "cpu" ? nullptr : backend_, sample.design(), options);
        EXPECT_TRUE(found.agree) << describe(options) << summary(found);
      }
    }
  }
}

TEST_P(Objective, WideLogisticAgreesBetweenBackends) {
  const Sample sample = sample_for(Loss::logistic, 200, 500, 5);
  const FitOptions options{.loss = Loss::logistic, .lambda = 1e-5, .standardize = false};
  const Fit result = fit_here(sample.design(), options);
  EXPECT_LT(breach(sample.design(), result), 1e-10);
  EXPECT_LT(relative_error(result.coefficients, fit(sample.design(), options).coefficients), 1e-9);
}

TEST_P(Objective, SparseLevelsFitAsOnTheCpu) {
  std::string text = "g,x,y\n";
  Random random(8);
  for (int row = 0; row < 400; ++row)
    text += fmt::format("g{},{},{}\n", row % 23, random.normal(), random.normal());
  const Design design = design_of(text, {.formula = "y ~ g*x"});
  ASSERT_TRUE(design.rows.columns.sparse());
  for (const FitOptions& options : {FitOptions{.loss = Loss::huber, .huber_delta = 1.5},
                                    FitOptions{.method = Method::plain, .steps = 5}}) {
    EXPECT_LT(
        relative_error(fit_here(design, options).coefficients, fit(design, options).coefficients),
        1e-10);
  }
}

TEST(ManyTerms, RidgeReachesTheOptimumWhetherOrNotConjugateGradientsAreQuick) {
  for (const Loss loss : {Loss::huber, Loss::logistic, Loss::poisson}) {
    for (const double kept : {0.0, 0.99}) {
      Sample sample = sample_for(loss, 701, 131, 6);
      for (std::size_t k = 0; k < sample.x.size(); ++k) {
        if (k % 131 > 1) sample.x[k] = (1 - kept) * sample.x[k] + kept * sample.x[k - 1];
      }
      for (Index i = 0; i < sample.rows; ++i) sample.x[i * 131 + 130] = 3;
      FitOptions options{.loss = loss,
                         .lambda = 1e-5,
                         .standardize = false,
                         .backend = BackendChoice::cpu,
                         .threads = 1};
      const Fit alone = fit(sample.design(), options);
      EXPECT_EQ(alone.status, Status::converged) << describe(options);
      EXPECT_LT(breach(sample.design(), alone), 1e-10) << describe(options);
      EXPECT_EQ(alone.coefficients.back(), 0);
      options.threads = 3;
      EXPECT_EQ(fit(sample.design(), options).coefficients, alone.coefficients);
    }
  }
}

TEST_P(Objective, HuberKeepsTheSlopeOfTimestamps) {
  Sample sample(
      2001, 1, [](Index i, Index) { return 1.7e12 + 10 * static_cast<double>(i); },
      [](auto t) { return 0.002 * (t[0] - 1.7e12) + 5; });
  for (const double outlier : {0.0, 1e6, 1e18, 9.97e36}) {
    sample.y[77] += outlier;
    const Fit result = fit_here(sample.design(), {.loss = Loss::huber});
    EXPECT_EQ(result.status, Status::converged);
    EXPECT_NEAR(result.coefficients[1], 0.002, 1e-13);
  }
  sample.y[77] = 1e200;
  EXPECT_THAT([&] { fit_here(sample.design(), {.loss = Loss::huber}); }, refuses("--missing"));
}

TALWEG_TEST_ON(Objective, main_backends());

}  // namespace
}  // namespace talweg::test
