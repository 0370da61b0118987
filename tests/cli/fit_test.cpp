#include <gmock/gmock.h>

#include "tests/support/files.hpp"
#include "tests/support/program.hpp"

namespace talweg::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

Outcome on_curve(const std::string& command, std::vector<std::string> options,
                 const Launch& launch = {}) {
  options.insert(options.begin(), {command, example_curve(), "--target", "y"});
  return talweg_cli(options, launch);
}

TEST(FitCommand, PrintsASummary) {
  const Outcome outcome = on_curve("fit", {"--degree", "14"});
  EXPECT_EQ(outcome.code, 0);
  EXPECT_EQ(outcome.err, "");
  for (const char* line :
       {"x\\^14 +-0.27830536", "status +converged", "MAE +0.072102", "RMSE +0.080661",
        "\nR² +0.99959", "adjusted R² +0.99952", "from optimum", "steps +2", "backend +cpu"}) {
    EXPECT_THAT(outcome.out, ContainsRegex(line));
  }
}

TEST(FitCommand, PrintsTheContractsJson) {
  const Json fit = on_curve("fit", {"--degree", "2", "--json"}).json();
  for (const char* key : {"status", "backend", "steps", "fast_forward", "rows", "rows_dropped",
                          "coefficients", "objective", "gap", "warnings"}) {
    EXPECT_FALSE(fit.at(key).is_null()) << key;
  }
  EXPECT_EQ(fit["terms"], Json({"(intercept)", "x", "x^2"}));
  EXPECT_GT(fit["standard_errors"][2], 0);
  for (const char* key : {"mae", "rmse", "r2", "adjusted_r2", "residual_se", "f", "aic"})
    EXPECT_TRUE(fit["metrics"].at(key).is_number()) << key;
  EXPECT_GT(fit["seconds"]["read"], 0);
  EXPECT_GT(fit["seconds"]["solve"], 0);
  EXPECT_EQ(on_curve("fit", {"--lambda", "1", "--json"}).json()["standard_errors"],
            Json({nullptr, nullptr}));
}

TEST(FitCommand, TakesCountsInScientificNotationAndNegativeStarts) {
  const Json fit =
      on_curve("fit", {"--method", "plain", "--steps", "1e10", "--fast-forward", "--json"}).json();
  EXPECT_EQ(fit["steps"], 10'000'000'000);
  EXPECT_EQ(fit["fast_forward"], true);
  EXPECT_EQ(on_curve("fit", {"--method", "plain", "--steps", "0", "--start", "-1.5,-2e3", "--json"})
                .json()["coefficients"],
            Json({-1.5, -2000}));
}

TEST(FitCommand, ADivergingRunExitsOneAndNamesTheStableStep) {
  const Outcome outcome = on_curve("fit", {"--degree", "4", "--method", "plain", "--reduction",
                                           "sum", "--step", "1e-3", "--json"});
  EXPECT_EQ(outcome.code, 1);
  EXPECT_EQ(outcome.json()["status"], "diverged");
  EXPECT_NEAR(outcome.json()["stable_step"], 5.84e-4, 0.005e-4);
  EXPECT_THAT(outcome.err, HasSubstr("largest stable step is 0.00058"));
}

TEST(FitCommand, CtrlCPrintsTheStateReached) {
  const Outcome outcome =
      on_curve("fit", {"--degree", "14", "--method", "plain", "--steps", "1e14", "--json"},
               {.interrupt_after = "--fast-forward gives"});
  EXPECT_EQ(outcome.code, 130);
  EXPECT_EQ(outcome.json()["status"], "interrupted");
  EXPECT_GT(outcome.json()["steps"], 0);
  EXPECT_EQ(outcome.json()["coefficients"].size(), 15);
  EXPECT_THAT(outcome.err, testing::Not(HasSubstr("\r")));
}

TEST(FitCommand, ShowsTheTimeLeftOnATerminal) {
  const Outcome outcome = on_curve("fit", {"--method", "plain", "--steps", "1e14"},
                                   {.interrupt_after = " left", .terminal = true});
  EXPECT_THAT(outcome.err, ContainsRegex("\\[ +\\] +0% +step .* left"));
  EXPECT_THAT(outcome.out, HasSubstr("interrupted"));
}

TEST(FitCommand, BadUsageExitsTwoAndNamesTheCause) {
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases{
      {{"--degree", "x"}, "--degree: 'x' is not a number"},
      {{"--degree", "101"}, "--degree is 101"},
      {{"--steps", "1.5"}, "not a whole number"},
      {{"--lambda", "-1"}, "--lambda is -1"},
      {{"--lambda", "nan"}, "not a number"},
      {{"--step", "0.1"}, "--step needs --method plain"},
      {{"--method", "plain", "--step", "0"}, "--step is 0"},
      {{"--method", "newton"}, "not one of auto|plain"},
      {{"--formula", "y ~ x"}, "either --target or --formula"},
      {{"--weights", "w"}, "no column 'w'"},
      {{"--nonsense"}, "--nonsense"}};
  for (const auto& [options, message] : cases) {
    const Outcome outcome = on_curve("fit", options);
    EXPECT_EQ(outcome.code, 2) << message;
    EXPECT_EQ(outcome.out, "");
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
  EXPECT_THAT(talweg_cli({"fit", "absent.csv", "--target", "y"}).err, HasSubstr("absent.csv"));
  EXPECT_EQ(talweg_cli({}).code, 2);
  EXPECT_THAT(talweg_cli({"fit", "--help"}).out, HasSubstr("--fast-forward"));
}

TEST(CompareCommand, PrintsEachDifferenceWithItsTolerance) {
  const Outcome outcome = on_curve(
      "compare", {"--degree", "9", "--method", "plain", "--steps", "1e5", "--backend", "cpu"});
  EXPECT_EQ(outcome.code, 0);
  for (const char* line :
       {"cpu against closed_form", "predictions .* ok +float64 rounding", "coefficients .* ok",
        "objective .* ok", "Gram matrix .* ok", "from optimum", "cuda was not checked"}) {
    EXPECT_THAT(outcome.out, ContainsRegex(line));
  }
  const Json pair = on_curve("compare", {"--json"}).json()["pairs"][0];
  EXPECT_EQ(pair["a"], "cpu");
  EXPECT_EQ(pair["b"], "closed_form");
  EXPECT_LE(pair["difference"], pair["tolerance"]);
  EXPECT_EQ(on_curve("compare", {"--method", "plain", "--step", "9"}).code, 1);
}

TEST(DevicesCommand, GivesADeviceOrAReason) {
  const Json backends = talweg_json({"devices"})["backends"];
  EXPECT_EQ(backends[0]["name"], "cpu");
  EXPECT_EQ(backends[0]["available"], true);
  EXPECT_EQ(backends[1]["name"], "cuda");
  EXPECT_NE(backends[1][backends[1]["available"] == true ? "device" : "reason"], "");
}

}  // namespace
}  // namespace talweg::test
