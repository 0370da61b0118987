#include "core/batch/tune.hpp"

#include <fmt/format.h>

#include <cmath>

#include "tests/support/backends.hpp"
#include "tests/support/data.hpp"

namespace talweg::test {
namespace {

constexpr int kFolds = 3;

std::vector<Split> every_third(Index rows) {
  std::vector<Split> splits(kFolds);
  for (Index row = 0; row < rows; ++row) {
    for (int fold = 0; fold < kFolds; ++fold)
      (row % kFolds == fold ? splits[fold].held_out : splits[fold].training).push_back(row);
  }
  return splits;
}

Sample part_of(const Sample& sample, const std::vector<Index>& rows) {
  Sample part(
      std::ssize(rows), sample.columns, [&](Index i, Index j) { return sample.view()(rows[i], j); },
      [](auto) { return 0.0; });
  for (Index i = 0; i < part.rows; ++i) part.y[i] = sample.y[rows[i]];
  return part;
}

class Tune : public OnBackend {
 protected:
  Tuning tune_here(const Sample& sample, const FitOptions& options, TuneOptions lists) const {
    lists.splits = every_third(sample.rows);
    lists.keep_fold_models = true;
    Executor here = executor();
    return tune_on(&here, *matrix_folds(sample.view(), sample.y, {}, options, lists), 1, options,
                   lists);
  }

  static void expect_separate_fits(const Sample& sample, FitOptions options, const Tuning& tuning) {
    const std::vector<Split> splits = every_third(sample.rows);
    for (const Candidate& candidate : tuning.candidates) {
      if (!usable(candidate.status)) continue;
      options.lambda = candidate.lambda;
      options.p = candidate.p;
      options.l1_ratio = candidate.l1_ratio;
      options.plain.step = candidate.step;
      for (int fold = 0; fold < kFolds; ++fold) {
        const Sample held = part_of(sample, splits[fold].held_out);
        const Vector means = predict(
            fit(part_of(sample, splits[fold].training).design(candidate.degree), options).model,
            held.view());
        double error = 0;
        for (Index i = 0; i < held.rows; ++i) {
          error += options.loss == Loss::logistic
                       ? -2 * std::log(held.y[i] == 1 ? means[i] : 1 - means[i])
                       : std::pow(means[i] - held.y[i], 2);
        }
        EXPECT_NEAR(candidate.fold_errors[fold] * static_cast<double>(held.rows) / error, 1, 1e-8)
            << fmt::format("degree {}, lambda {}, p {}", candidate.degree, candidate.lambda,
                           candidate.p);
      }
    }
  }
};

TEST_P(Tune, MatchesSeparateFitsFoldByFold) {
  Sample sample = Sample::random(130, 3, 1);
  for (const Loss loss : {Loss::squared, Loss::logistic}) {
    Random noise(2);
    for (double& target : sample.y)
      target = loss == Loss::squared ? target : target + 4 * noise.normal() > 3 ? 1 : 0;
    const Tuning tuning = tune_here(
        sample, {.loss = loss}, {.lambdas = {0, 1e-3, 0.1}, .ps = {1, 1.5, 2}, .degrees = {1, 2}});
    EXPECT_EQ(std::ranges::count(tuning.candidates, Status::converged, &Candidate::status), 18);
    expect_separate_fits(sample, {.loss = loss}, tuning);
  }
}

TEST_P(Tune, MatchesThemWithMoreTermsThanRows) {
  Sample sample = Sample::random(31, 12, 6);
  for (double& value : sample.x) value += 3;
  TuneOptions lists{.degrees = {2}, .splits = every_third(sample.rows)};
  for (int power = -9; power < 3; ++power) lists.lambdas.push_back(std::pow(10, power));
  for (const bool standardize : {true, false}) {
    const FitOptions options{.standardize = standardize};
    Executor here = executor();
    const Tuning tuning = tune_on(&here, *matrix_folds(sample.view(), sample.y, {}, options, lists),
                                  1, options, lists);
    EXPECT_EQ(std::ranges::count(tuning.candidates, Status::converged, &Candidate::status), 12);
    expect_separate_fits(sample, options, tuning);
  }
}

TEST_P(Tune, ADivergedCandidateDoesNotStopTheOthers) {
  const Sample sample = Sample::random(90, 3, 3);
  const FitOptions options{.method = Method::plain, .steps = 50};
  const Tuning tuning = tune_here(sample, options, {.lambdas = {0}, .step_sizes = {1e-3, 0.3, 50}});
  EXPECT_EQ(tuning.candidates[2].status, Status::diverged);
  EXPECT_EQ(tuning.best, 1);
  expect_separate_fits(sample, options, tuning);
}

TEST_P(Tune, AHeldOutRowDoesNotReachItsFoldsModel) {
  const Sample clean = Sample::random(90, 3, 4);
  const TuneOptions lists{.lambdas = {0.1, 1e-3}, .ps = {1, 2}, .degrees = {1, 2}};
  const Tuning before = tune_here(clean, {}, lists);
  for (const Index row : {0, 44}) {
    Sample spoilt = clean;
    spoilt.x[3 * row] = spoilt.y[row] = 1e9;
    const Tuning after = tune_here(spoilt, {}, lists);
    for (std::size_t k = 0; k < before.candidates.size(); ++k) {
      const auto predictions = [&](const Tuning& tuning) {
        return predict(tuning.candidates[k].fold_models[row % kFolds], clean.view());
      };
      EXPECT_LT(relative_error(predictions(after), predictions(before)), 1e-12);
    }
  }
}

TALWEG_TEST_ON(Tune, main_backends());

TEST(TuneTable, ScalingLevelsAndOutlierLimitsAreLearntInEachFold) {
  const TableTerms terms{
      .formula = "y ~ exp(scale(x)) + town", .drop_outliers = 2, .fold_column = "fold"};
  const auto text = [](const std::string& first_row) {
    Random random(5);
    std::string all = "x,town,fold,y\n" + first_row;
    for (int i = 0; i < 90; ++i) {
      const double x = random.normal();
      all +=
          fmt::format("{},{},{},{}\n", x, i % 2 == 0 ? "b" : "c", i % kFolds, x + random.normal());
    }
    return all;
  };
  const Table clean = table_of(text("0,b,0,0\n"), terms);
  const auto first_fold = [&](const Table& table) {
    const Tuning tuning =
        tune(table, terms, {}, {.lambdas = {0.1, 0.01}, .keep_fold_models = true});
    return Predictor(tuning.candidates[0].fold_models[0]).predict(clean);
  };
  EXPECT_EQ(first_fold(table_of(text("1e9,a,0,1e9\n"), terms)), first_fold(clean));
}

}  // namespace
}  // namespace talweg::test
