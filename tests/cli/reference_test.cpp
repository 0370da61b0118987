// Published results. The data are not part of the project: see TALWEG_REFERENCE_DIR.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <sstream>

#include "tests/support/data.hpp"
#include "tests/support/files.hpp"
#include "tests/support/program.hpp"

namespace talweg::test {
namespace {

std::string reference(const std::string& name) { return reference_folder() / name; }
Json reference_json(const std::string& name) { return Json::parse(read_file(reference(name))); }

Json fit_curve(const Json& degree, std::vector<std::string> options = {}) {
  options.insert(options.begin(), {"fit", reference("article/curve.csv"), "--target", "y",
                                   "--degree", degree.dump()});
  return talweg_json(options);
}

void expect_plain_runs(bool fast_forward, double fewest_steps, double most_steps) {
  const Json expected = reference_json("article/expected.json");
  for (const Json& run : expected["plain_runs_from_zero"]) {
    if (run["steps"] < fewest_steps || run["steps"] > most_steps) continue;
    std::vector<std::string> options{
        "--method",         "plain",   "--reduction",      "sum", "--step",
        run["step"].dump(), "--steps", run["steps"].dump()};
    if (fast_forward) options.emplace_back("--fast-forward");
    const Json fit = fit_curve(run["degree"], options);
    EXPECT_LT(relative_error(fit["coefficients"].get<Vector>(), run["coefficients"].get<Vector>()),
              fast_forward ? 1e-11 : 1e-6)
        << run;
    EXPECT_NEAR(fit["metrics"]["r2"], run["r2"], 1e-6);
  }
}

TEST(Article, RealStepsMatchExactArithmetic) {
  TALWEG_NEEDS_REFERENCE();
  expect_plain_runs(false, 0, 1e8);
}

TEST(Article, TheLongestRealRunsMatchExactArithmetic) {
  TALWEG_NEEDS_REFERENCE();
  if (std::getenv("TALWEG_LONG_TESTS") == nullptr)
    GTEST_SKIP() << "takes minutes; set TALWEG_LONG_TESTS";
  expect_plain_runs(false, 1e9, 1e10);
}

TEST(Article, FastForwardMatchesExactArithmetic) {
  TALWEG_NEEDS_REFERENCE();
  expect_plain_runs(true, 0, 1e10);
}

TEST(Article, DefaultFitsMatchEveryPrintedDigit) {
  TALWEG_NEEDS_REFERENCE();
  const Json optima = reference_json("article/expected.json")["optimum_by_degree"];
  std::istringstream lines(read_file(reference("article/published_metrics.csv")));
  int checked = 0;
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("closed_form")) continue;
    const Json fit = fit_curve(++checked);
    const Json& metrics = fit["metrics"];
    EXPECT_EQ(line, fmt::format("closed_form,{},,,{:.5g},{:.5g},{:.5g},{:.5g}", checked,
                                metrics["mae"].get<double>(), 10 * metrics["rmse"].get<double>(),
                                metrics["r2"].get<double>(), metrics["adjusted_r2"].get<double>()));
    EXPECT_LT(relative_error(fit["coefficients"].get<Vector>(),
                             optima[std::to_string(checked)].get<Vector>()),
              1e-15);
  }
  EXPECT_EQ(checked, 14);
}

/// The published run's 206 columns, from the 13 predictors and the target.
std::string engineered_housing() {
  const Table table = read_table({reference("housing/train.csv")});
  std::vector<Vector> rows(table.rows);
  for (Index j = 1; j <= 13; ++j) {
    const MatrixView& column = table.columns[j].values;
    double mean = 0;
    double variance = 0;
    for (Index i = 0; i < table.rows; ++i) mean += column(i, 0) / 400;
    for (Index i = 0; i < table.rows; ++i) variance += std::pow(column(i, 0) - mean, 2) / 400;
    for (Index i = 0; i < table.rows; ++i)
      rows[i].push_back(((j == 13 ? std::log(column(i, 0)) : column(i, 0)) - mean) /
                        std::sqrt(variance));
  }
  std::string text = "y";
  for (int j = 0; j < 206; ++j) text += fmt::format(",f{}", j);
  for (Index i = 0; i < table.rows; ++i) {
    const Vector& z = rows[i];
    if (std::ranges::any_of(z, [](double value) { return std::abs(value) > 7.5; })) continue;
    Vector row{table.columns[14].values(i, 0), 1};
    row.insert(row.end(), z.begin(), z.end());
    for (const double a : z) {
      for (const double b : z) row.push_back(a * b);
    }
    for (const int j : {0, 1, 2, 3, 4, 5, 6, 8, 11, 12}) row.push_back(z[j] * z[j]);
    for (const int j : {0, 1, 2, 4, 6, 7, 9, 10, 11, 12}) row.push_back(std::pow(z[j], 3));
    for (const int j : {12, 2, 5}) row.push_back(std::exp(z[j]));
    text += fmt::format("\n{}", fmt::join(row, ","));
  }
  return text;
}

TEST(Housing, ThePublishedRunGivesItsTrainingError) {
  TALWEG_NEEDS_REFERENCE();
  const Scratch scratch;
  const Json fit =
      talweg_json({"fit", scratch.write("housing.csv", engineered_housing()), "--formula",
                   "y ~ . - 1", "--method", "plain", "--start", "1", "--steps", "30000", "--step",
                   "0.0045", "--lambda", fmt::format("{}", 0.0005 / 398), "--no-standardize"});
  EXPECT_EQ(fit["rows"], 398);
  EXPECT_EQ(fmt::format("{:.11f}", fit["metrics"]["rmse"].get<double>()), "2.61748431042");
}

TEST(Nist, CertifiedValuesHoldToThirteenDigits) {
  TALWEG_NEEDS_REFERENCE();
  const Json sets = reference_json("nist/certified.json");
  EXPECT_EQ(sets.size(), 11);
  for (const Json& set : sets) {
    SCOPED_TRACE(set["file"]);
    std::vector<std::string> arguments{"fit", reference("nist/" + set["file"].get<std::string>()),
                                       "--formula", "y ~ x - 1"};
    if (set["intercept"])
      arguments = {"fit", arguments[1], "--target", "y", "--degree", set["degree"].dump()};
    const Json fit = talweg_json(arguments);
    const auto certified = [](const Json& text) { return std::stod(text.get<std::string>()); };
    for (std::size_t j = 0; j < set["coefficients"].size(); ++j) {
      EXPECT_NEAR(fit["coefficients"][j].get<double>() / certified(set["coefficients"][j]), 1,
                  1e-13);
      const double error = certified(set["coefficient_standard_deviations"][j]);
      EXPECT_NEAR(fit["standard_errors"][j], error, error > 0 ? 1e-10 * error : 1e-14);
    }
    EXPECT_NEAR(fit["metrics"]["r2"], certified(set["r_squared"]), 1e-13);
  }
}

}  // namespace
}  // namespace talweg::test
