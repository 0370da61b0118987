// Each member of a batch must be what a fit of its own gives, on every backend.
#include "talweg/many_fits.hpp"

#include <fmt/format.h>

#include "core/batch/member_designs.hpp"
#include "core/batch/tune.hpp"
#include "core/compare/compare_many.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/problems.hpp"

namespace talweg::test {
namespace {

std::vector<FitOptions> every_penalty() {
  return {{},
          {.lambda = 0.05},
          {.lambda = 0.02, .p = 1},
          {.lambda = 0.02, .p = 1.5, .l1_ratio = 0.3, .standardize = false}};
}

std::span<const double> row_of(const Vector& matrix, Index row, Index size) {
  return std::span(matrix).subspan(row * size, size);
}

void expect_member(const Fit& many, Index member, const Fit& alone) {
  const Index size = std::ssize(alone.terms);
  ASSERT_EQ(many.set->statuses[member], alone.status) << member;
  if (!usable(alone.status)) return;
  EXPECT_LT(relative_error(Vector(std::from_range, row_of(many.set->coefficients, member, size)),
                           alone.coefficients),
            1e-9)
      << member;
  EXPECT_NEAR(many.set->objectives[member], *alone.objective,
              1e-9 * std::abs(*alone.objective) + 1e-20)
      << member;
  for (Index j = 0; j < std::ssize(alone.inference); ++j) {
    const double error = many.set->standard_errors[member * size + j];
    if (!alone.inference[j]) {
      EXPECT_TRUE(std::isnan(error));
      continue;
    }
    EXPECT_NEAR(error, alone.inference[j]->standard_error, 1e-8 * error) << member;
    EXPECT_NEAR(many.set->upper[member * size + j], alone.inference[j]->upper, 1e-7 * error)
        << member;
  }
}

class ManyFits : public OnBackend {
 protected:
  /// Rows in no order, in groups of several sizes. Group 0 has two rows, group 1 a constant column,
  /// group 2 columns that all but repeat each other, and group 3 timestamps.
  static std::string grouped_text(Loss loss) {
    Random random(1);
    std::string text = "g,a,b,w,y\n";
    for (int i = 0; i < 900; ++i) {
      const int group = i < 2 ? 0 : 1 + i * i % 23 % 11;
      const double a = random.normal();
      const double b = group == 1 ? 5 : group == 2 ? a + 1e-7 * random.normal() : random.normal();
      const double noisy = a / 2 + random.normal();
      const double y = loss == Loss::logistic  ? (noisy > 0 ? 1 : 0)
                       : loss == Loss::poisson ? std::floor(std::exp(noisy))
                                               : noisy;
      text +=
          fmt::format("{},{},{},{},{}\n", group, group == 3 ? 1.7e9 + 100 * a : a, b, 1 + i % 3, y);
    }
    return text;
  }

  Tuning tune_here(Folds& folds, const FitOptions& options, const TuneOptions& lists) const {
    Executor here = executor();
    return tune_on(&here, folds, 1, options, lists);
  }

  void expect_separate_folds(const Sample& sample, const MatrixTerms& terms,
                             const FitOptions& options, const TuneOptions& lists) const {
    const Comparison found =
        compare_folds(backend_, *matrix_folds(sample.view(), sample.y, terms, options, lists),
                      terms.degree, options, lists);
    ASSERT_FALSE(found.pairs.empty());
    for (const Pair& pair : found.pairs) EXPECT_LT(pair.worst().difference, 1e-8) << pair.a;
  }
};

TEST_P(ManyFits, GroupsEqualSeparateFits) {
  for (const Loss loss : {Loss::squared, Loss::huber, Loss::logistic, Loss::poisson}) {
    const TableTerms terms{.formula = "y ~ a + b", .weights = "w", .loss = loss, .by = {"g"}};
    const Design design = make_design(table_of(grouped_text(loss), terms), terms);
    for (FitOptions options : every_penalty()) {
      SCOPED_TRACE(
          fmt::format("{} loss, lambda {}, p {}", name_of(loss), options.lambda, options.p));
      options.loss = loss;
      options.standard_errors = true;
      const Fit many = fit_here(design, options);
      EXPECT_EQ(many.plan.contains("many groups at once"), loss != Loss::huber);
      for (int group = 0; group < design.grouping->size(); ++group) {
        std::vector<Index> rows;
        for (Index i = 0; i < design.row_count(); ++i) {
          if (design.rows.folds[i] == group) rows.push_back(i);
        }
        const Design own = group_design(design, rows);
        const Fit alone = fit(own, options);
        expect_member(many, group, alone);
        if (!usable(alone.status)) continue;
        EXPECT_LT(relative_error(predict(member_of(many.model, group), own.rows.columns),
                                 predict(alone.model, own.rows.columns)),
                  1e-8);
      }
    }
  }
}

/// Ordinary ones, one far from 0, a constant one, one that fits exactly, and a tiny one.
Vector targets_for(const Sample& sample) {
  Random random(2);
  Vector targets;
  for (Index i = 0; i < sample.rows; ++i) {
    const double y = sample.y[i];
    targets.insert(targets.end(), {y, 1e9 + y + random.normal(), 7, 2 * sample.view()(i, 0),
                                   1e-30 * random.normal(), y + 9 * random.normal()});
  }
  return targets;
}

TEST_P(ManyFits, TargetsEqualSeparateFits) {
  const Sample sample = Sample::random(2500, 14, 3);
  const Vector targets = targets_for(sample);
  const Design design =
      make_design(sample.view(), MatrixView::by_rows(targets.data(), sample.rows, 6));
  for (FitOptions options : every_penalty()) {
    options.standard_errors = true;
    const Fit many = fit_here(design, options);
    EXPECT_THAT(many.plan, testing::HasSubstr("one Hessian"));
    for (Index target = 0; target < 6; ++target)
      expect_member(many, target, fit(target_design(design, target), options));
  }
}

TEST_P(ManyFits, EachTargetHasTheWinnerOfItsOwnTuning) {
  const Sample sample = Sample::random(150, 6, 4);
  const Vector targets = targets_for(sample);
  const MatrixView view = MatrixView::by_rows(targets.data(), sample.rows, 6);
  for (const bool one_out : {false, true}) {
    const FitOptions options{.standardize = !one_out};
    const TuneOptions lists{.lambdas = {10, 1, 0.1, 0.01, 0}, .folds = 3, .leave_one_out = one_out};
    const Fit many =
        tune_here(*matrix_folds(sample.view(), view, {}, options, lists), options, lists).fit;
    for (const Index target : {0, 1, 4, 5}) {
      const Design own = target_design(make_design(sample.view(), view), target);
      const Tuning alone = tune(sample.view(), own.rows.target, {}, options, lists);
      const Candidate& best = alone.candidates[*alone.best];
      EXPECT_EQ(many.set->winners[target].lambda, best.lambda);
      EXPECT_NEAR(*many.set->winners[target].error / *best.error, 1, 1e-9);
      EXPECT_NEAR(*many.set->winners[target].error_se / *best.error_se, 1, 1e-8);
      expect_member(many, target, alone.fit);
    }
  }
}

TEST_P(ManyFits, ReplicatesEqualFitsOfTheirResamples) {
  for (const Loss loss : {Loss::squared, Loss::logistic}) {
    const Sample sample = for_loss(Sample::random(3700, 8, 5), loss);
    for (FitOptions options : every_penalty()) {
      options.loss = loss;
      options.bootstrap = 20;
      options.seed = 7;
      const Fit many = fit_here(sample.design(), options);
      EXPECT_LT(many.passes.cpu + many.passes.cuda, 40) << "the replicates did not step together";
      options.bootstrap = 0;
      for (Index k = 0; k < 20; k += 4) {
        const Fit alone = fit(resampled_design(sample.design(), resample_key(7, k), 0), options);
        EXPECT_LT(relative_error(Vector(std::from_range, row_of(many.bootstrap->replicates, k, 9)),
                                 alone.coefficients),
                  1e-9);
      }
    }
  }
}

TEST_P(ManyFits, FoldsThatStepTogetherEqualSeparateFits) {
  for (const Loss loss : {Loss::logistic, Loss::poisson}) {
    TuneOptions lists{.ps = {1, 2}, .folds = 3};
    for (int k = 0; k < 6; ++k) lists.lambdas.push_back(0.1 * std::pow(0.7, k));
    expect_separate_folds(for_loss(Sample::random(400, 3, 6), loss), {}, {.loss = loss}, lists);
  }
}

TEST_P(ManyFits, LeavingOneOutEqualsSeparateFits) {
  Sample sample = Sample::random(24, 2, 7);
  Vector weights(sample.rows, 1);
  weights[3] = 4;
  const TuneOptions lists{.lambdas = {1, 0.1, 0.01, 0}, .leave_one_out = true};
  for (const bool standardize : {false, true}) {
    expect_separate_folds(sample, {}, {.standardize = standardize}, lists);
    expect_separate_folds(sample, {.degree = 2, .weights = weights}, {.standardize = standardize},
                          lists);
  }
  expect_separate_folds(sample, {.intercept = false}, {.p = 1}, lists);
  sample.x[0] = 1e7;  // Its leverage is 1 to twelve digits.
  expect_separate_folds(sample, {}, {.standardize = false}, lists);
}

TALWEG_TEST_ON(ManyFits, main_backends());

TEST(ManyFitsOnTheCpu, PathsOfCorrelatedTermsEqualSeparateFits) {
  Random random(8);
  double common = 0;
  const Sample sample(
      400, 120,
      [&](Index, Index j) {
        return (j == 0 ? common = random.normal() : common) + 0.2 * random.normal();
      },
      [&](auto x) { return x[0] - x[1] + x[50] + random.normal(); });
  for (const auto& [p, l1_ratio] : {std::pair{1.0, 0.0}, {2.0, 0.5}, {1.5, 0.0}, {2.0, 0.0}}) {
    const FitOptions options{.p = p, .l1_ratio = l1_ratio};
    const TuneOptions lists{.folds = 3};
    const Comparison found = compare_folds(
        nullptr, *matrix_folds(sample.view(), sample.y, {}, options, lists), 1, options, lists);
    EXPECT_LT(found.pairs.at(0).worst().difference, 1e-8) << p << ", " << l1_ratio;
  }
}

TEST(ManyFitsOnTheCpu, AllDegreesTakeOnePass) {
  const Sample sample = Sample::random(100'000, 1, 9);
  const auto passes = [&](const std::vector<int>& degrees) {
    return tune(sample.view(), sample.y, {}, {.backend = BackendChoice::cpu},
                {.lambdas = {0}, .degrees = degrees})
        .fit.passes.cpu;
  };
  EXPECT_LE(passes({1, 2, 3, 4, 5, 6, 7, 8}), passes({7, 8}) + 1);
}

TEST(Resamples, HaveIndependentPoissonCounts) {
  constexpr int kRows = 400'000;
  std::array<double, 5> shares{};
  double across_replicates = 0;
  double across_rows = 0;
  for (Index row = 0; row < kRows; ++row) {
    const int count = resample_count(resample_key(0, 0), row);
    shares.at(std::min(count, 4)) += 1.0 / kRows;
    across_replicates += (count - 1.0) * (resample_count(resample_key(0, 1), row) - 1) / kRows;
    across_rows += (count - 1.0) * (resample_count(resample_key(0, 0), row + 1) - 1) / kRows;
  }
  EXPECT_THAT(shares, testing::Pointwise(testing::DoubleNear(3e-3),
                                         {0.3679, 0.3679, 0.1839, 0.0613, 0.0190}));
  EXPECT_NEAR(across_replicates, 0, 6e-3);
  EXPECT_NEAR(across_rows, 0, 6e-3);
}

TEST(ManyFitsOnTheCpu, HaveTheSameBitsAtAnyThreadCount) {
  const Sample labels = for_loss(Sample::random(20'000, 4, 10), Loss::logistic);
  const auto numbers = [&](int threads) {
    FitOptions options{
        .loss = Loss::logistic, .p = 1, .backend = BackendChoice::cpu, .threads = threads};
    Vector all;
    for (const Candidate& candidate : tune(labels.view(), labels.y, {}, options).candidates)
      all.push_back(*candidate.error);
    options.bootstrap = 50;
    all.append_range(fit(labels.design(), options).bootstrap->replicates);
    return all;
  };
  EXPECT_EQ(numbers(1), numbers(3));
}

TEST(ManyFitsOnTheCpu, StopWhenAsked) {
  const Sample sample = Sample::random(3000, 2, 11);
  const Vector targets = targets_for(sample);
  const MatrixView view = MatrixView::by_rows(targets.data(), sample.rows, 6);
  FitOptions options{
      .on_progress = [](const Progress& progress) { return progress.total_steps == 0; }};
  EXPECT_EQ(fit(make_design(sample.view(), view), options).status, Status::interrupted);
  EXPECT_EQ(tune(sample.view(), view, {}, options).fit.status, Status::interrupted);
  EXPECT_EQ(tune(sample.view(), sample.y, {}, options, {.leave_one_out = true}).fit.status,
            Status::interrupted);
  options.bootstrap = 1000;
  EXPECT_EQ(fit(sample.design(), options).status, Status::interrupted);
}

}  // namespace
}  // namespace talweg::test
