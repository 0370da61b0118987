#include <fmt/format.h>

#include <cmath>

#include "tests/support/backends.hpp"
#include "tests/support/compressed.hpp"
#include "tests/support/oracle.hpp"

namespace talweg::test {
namespace {

/// Random shape, scales, offsets, weights and rank. Values are small whole numbers times powers
/// of two, so that dependence is exact.
Sample awkward_sample(Random& random, int degree) {
  const Index rows = random.whole(1, 40);
  const Index columns = random.whole(1, degree == 1 ? 9 : 2);
  Sample sample(
      rows, columns, [&](Index, Index) { return std::round(30 * random.normal()); },
      [&](auto) { return random.normal(); });
  for (Index j = 0; j < columns; ++j) {
    const Index kind = random.whole(0, 7);
    for (Index i = 0; i < rows; ++i) {
      double& x = sample.x[i * columns + j];
      if (kind == 0) x = 7;
      if (kind == 1) x = x > 0 ? 1 : 0;
      if (kind == 2 && j > 0) x = 3 * sample.x[i * columns] - sample.x[i * columns + j - 1] + 5;
      sample.y[i] += x / 30;
    }
  }
  for (Index j = 0; j < columns; ++j) {
    const double offset =
        random.whole(0, 2) == 0
            ? std::ldexp(1, static_cast<int>(random.whole(0, degree == 1 ? 30 : 10)))
            : 0;
    const int scale = static_cast<int>(random.whole(-40, 40));
    for (Index i = 0; i < rows; ++i)
      sample.x[i * columns + j] = std::ldexp(sample.x[i * columns + j] + offset, scale);
  }
  if (random.whole(0, 2) == 0) {
    for (Index i = 0; i < rows; ++i)
      sample.weights.push_back(i > 0 && random.whole(0, 5) == 0 ? 0
                                                                : std::exp(2 * random.normal()));
  }
  return sample;
}

class Property : public OnBackend {
 protected:
  void expect_multiprecision_answers(bool compressed) const;
};

TEST_P(Property, FitsMatchMultiprecision) { expect_multiprecision_answers(false); }
TEST_P(Property, SparseFitsMatchMultiprecision) { expect_multiprecision_answers(true); }

void Property::expect_multiprecision_answers(bool compressed) const {
  const char* more = std::getenv("TALWEG_PROPERTY_CASES");
  for (int seed = 0; seed < (more == nullptr ? 250 : std::stoi(more)); ++seed) {
    Random random(seed);
    const int degree = seed % 3 == 0 ? static_cast<int>(random.whole(2, 3)) : 1;
    Sample sample = awkward_sample(random, degree);
    for (Index j = 0; j < sample.columns && compressed; ++j) {
      const double zeros = random.whole(0, 2) == 0 ? 0 : random.uniform(0, 1);
      for (Index i = 0; i < sample.rows; ++i) {
        if (random.uniform(0, 1) < zeros) sample.x[i * sample.columns + j] = 0;
      }
    }
    const Compressed rows(sample);
    const Design design = sample.design(degree, seed % 7 != 0);
    const FitOptions options{.lambda = seed % 4 == 1 ? std::pow(10, random.uniform(-10, 2)) : 0,
                             .reduction = seed % 5 == 0 ? Reduction::sum : Reduction::mean,
                             .standard_errors = true};
    SCOPED_TRACE(fmt::format("seed {}: {} x {}, degree {}, lambda {}", seed, sample.rows,
                             sample.columns, degree, options.lambda));
    const Truth truth = oracle(design, options);
    const Fit result = fit_here(compressed ? rows.design(degree, seed % 7 != 0) : design, options);
    ASSERT_EQ(result.status, Status::converged);
    EXPECT_NEAR(*result.objective, truth.objective, 1e-11 * truth.objective + 1e-25);

    // Each coefficient counts by the size of its term.
    Vector found = result.coefficients;
    Vector expected = truth.coefficients;
    for (Index j = design.terms.first_slope(); j < design.terms.size(); ++j) {
      double size = 1;
      for (Index k = j; k != kNone; k = design.terms.terms[k].parent) {
        double largest = 0;
        for (Index i = 0; i < sample.rows; ++i)
          largest = std::max(largest, std::abs(sample.view()(i, design.terms.terms[k].column)));
        size *= largest;
      }
      found[j] *= size;
      expected[j] *= size;
    }
    found.push_back(1e-9);  // So that an answer of all zeros has a size.
    expected.push_back(1e-9);
    EXPECT_LT(relative_error(found, expected), 1e-11);
    if (!result.warnings.empty()) continue;
    for (std::size_t j = 0; j < result.inference.size(); ++j) {
      EXPECT_NEAR(result.inference[j]->standard_error / truth.standard_errors[j], 1, 1e-10);
    }
  }
}

TALWEG_TEST_ON(Property, main_backends());

class Large : public OnBackend {};

TEST_P(Large, ARoughGramMatrixCostsNoDigits) {
  for (const double correlation : {0.0, 0.999, 0.999999}) {
    Random random(1);
    double shared = 0;
    const Sample sample(
        14'000, 61,
        [&](Index, Index j) {
          if (j == 0) shared = random.normal();
          return 5 + std::sqrt(correlation) * shared + std::sqrt(1 - correlation) * random.normal();
        },
        [&](auto x) { return x[0] - 2 * x[7] + random.normal(); });
    for (const double lambda : {0.0, 1e-4}) {
      const Comparison exact =
          compare(sample.design(), {.lambda = lambda, .backend = BackendChoice::cpu});
      const Fit result = fit_here(sample.design(), {.lambda = lambda});
      EXPECT_EQ(result.status, Status::converged);
      EXPECT_LT(relative_error(result.coefficients, exact.contenders.back().coefficients), 1e-12)
          << correlation << ", " << lambda;
    }
  }
}

TALWEG_TEST_ON(Large, (std::vector<std::string>{"cpu", "gpu"}));

TEST(Threads, ChangeNoBit) {
  for (const auto& [rows, columns, degree] :
       {std::tuple{30'011, 47, 1}, {300'007, 1, 9}, {1301, 401, 1}, {150, 3001, 1}}) {
    Sample sample = Sample::random(rows, columns, 2);
    for (const bool dependent : {false, true}) {
      for (Index i = 0; dependent && columns > 1 && i < rows; ++i)
        sample.x[i * columns] = sample.x[i * columns + 1];
      const Design design = sample.design(degree);
      for (FitOptions options :
           {FitOptions{}, FitOptions{.method = Method::plain,
                                     .steps = 3,
                                     .plain = {.gradient = GradientSource::rows}}}) {
        if (dependent && options.steps) continue;
        options.backend = BackendChoice::cpu;
        options.threads = 1;
        const Fit alone = fit(design, options);
        for (const int threads : {2, 5}) {
          options.threads = threads;
          const Fit shared = fit(design, options);
          EXPECT_EQ(shared.coefficients, alone.coefficients) << rows << " x " << columns;
          EXPECT_EQ(shared.objective, alone.objective);
        }
      }
    }
  }
}

TEST(Layouts, GiveTheSameFitAndAreLeftAlone) {
  const Sample sample = Sample::random(301, 7, 3);
  std::vector<float> single(sample.x.size());
  Sample rounded = sample;
  for (Index i = 0; i < sample.rows; ++i) {
    for (Index j = 0; j < sample.columns; ++j)
      rounded.x[i * 7 + j] = single[j * 301 + i] = static_cast<float>(sample.view()(i, j));
  }
  const std::vector<float> before = single;
  const Fit result = fit(make_design(MatrixView::by_columns(single.data(), 301, 7), sample.y));
  EXPECT_EQ(result.coefficients, fit(rounded.design()).coefficients);
  EXPECT_EQ(single, before);
}

TEST(Inference, MatchesValuesWorkedOnPaper) {
  // y = 0.5 + 1.4x leaves residuals (0.1, −0.3, 0.3, −0.1), so s² = 0.1 on 2 degrees of freedom,
  // where t has the tail 1 − t / √(t² + 2).
  const Vector x{1, 2, 3, 4};
  const Vector y{2, 3, 5, 6};
  const Fit result =
      fit(make_design(MatrixView::by_rows(x.data(), 4, 1), y), {.standard_errors = true});
  const Inference& slope = *result.inference[1];
  EXPECT_DOUBLE_EQ(slope.standard_error, std::sqrt(0.1 / 5));
  EXPECT_DOUBLE_EQ(*slope.statistic, std::sqrt(98));
  EXPECT_NEAR(*slope.p_value, 1 - std::sqrt(0.98), 1e-15);
  EXPECT_NEAR(slope.upper, 1.4 + 0.95 * std::sqrt(2 / (1 - 0.95 * 0.95)) * std::sqrt(0.02), 1e-14);
  EXPECT_NEAR(*result.metric("mae"), 0.2, 1e-15);
  EXPECT_DOUBLE_EQ(*result.metric("r2"), 0.98);
  EXPECT_DOUBLE_EQ(*result.metric("adjusted_r2"), 0.97);
}

}  // namespace
}  // namespace talweg::test
