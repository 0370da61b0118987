// Problems as users bring them must converge, or truly have no optimum.
#include <fmt/format.h>

#include "core/objective/family.hpp"
#include "tests/support/problems.hpp"

namespace talweg::test {
namespace {

/// Columns in raw units, perhaps with a far outlier and a rare level.
Case ordinary_problem(std::uint64_t seed) {
  constexpr std::array<std::pair<double, double>, 7> kUnits{
      {{5e4, 2e4}, {2000, 8}, {0.03, 0.01}, {40, 12}, {3e5, 1e5}, {1.7e9, 3e7}, {0, 1}}};
  Random random(seed);
  const Index rows = random.whole(60, 600);
  const Index columns = random.whole(1, 7);
  const Loss loss = families()[seed % families().size()].loss;
  const Vector effects = random.normals(columns, 0.4);
  Sample sample(
      rows, columns, [&](Index, Index) { return random.normal(); },
      [&](auto x) { return std::inner_product(x.begin(), x.end(), effects.begin(), 0.5); });
  for (double& target : sample.y) {
    const double noisy = target + random.normal();
    const double amount = std::exp(target + (noisy - target) / 2);
    target = family_of(loss).of_residual ? 100 * noisy
             : loss == Loss::logistic    ? (noisy > 0 ? 1 : 0)
             : loss == Loss::gamma       ? 1000 * amount
             : loss == Loss::tweedie     ? 1000 * amount * std::floor(amount)
                                         : std::floor(amount);
  }
  const bool rare_level = random.whole(0, 2) == 0;
  for (Index j = 0; j < columns; ++j) {
    const auto [centre, spread] = kUnits.at(random.whole(0, 6));
    for (Index i = 0; i < rows; ++i) {
      double& value = sample.x[i * columns + j];
      value = rare_level && j == 1 ? (i < 3 ? 1 : 0) : centre + spread * value;
    }
  }
  if (random.whole(0, 3) == 0) sample.x[7 * columns] *= random.whole(0, 1) == 0 ? 100 : 1e4;
  if (random.whole(0, 3) == 0 && loss != Loss::logistic) sample.y[9] = 99'999;

  constexpr std::array<std::pair<double, double>, 4> kPenalties{
      {{2, 0}, {1, 0}, {2, 0.5}, {1.5, 0}}};
  FitOptions options{.loss = loss, .backend = BackendChoice::cpu};
  if (const auto kind = seed / families().size() % 5; kind < 4) {
    std::tie(options.p, options.l1_ratio) = kPenalties.at(kind);
    options.lambda = std::pow(10, random.uniform(-5, 0));
    options.standardize = random.whole(0, 1) == 0;
  }
  const int degree = columns <= 3 ? static_cast<int>(random.whole(1, 3)) : 1;
  return {
      fmt::format(
          "seed {}: {} x {}, degree {}, {} loss, lambda {:.2g}, p {}, l1 ratio {}, standardize {}",
          seed, rows, columns, degree, name_of(loss), options.lambda, options.p, options.l1_ratio,
          options.standardize),
      std::move(sample), options, degree};
}

/// As a ridge penalty fades, the margins of separated rows grow with its logarithm.
bool runs_off(const Case& problem, const Design& design) {
  const auto least_variance = [&](double lambda) {
    const Fit ridge = fit(design, {.loss = problem.options.loss, .lambda = lambda});
    double least = HUGE_VAL;
    for (const double mean : predict(ridge.model, design.rows.columns))
      least = std::min(least, problem.options.loss == Loss::logistic ? mean * (1 - mean) : mean);
    return least;
  };
  return least_variance(1e-11) <= least_variance(1e-8) / 10;
}

/// Expects the fit to converge unless it runs off.
bool has_optimum(const Case& problem, const Design& design) {
  const Fit result = fit(design, problem.options);
  if (result.status == Status::no_optimum) {
    EXPECT_TRUE(problem.options.lambda == 0 && runs_off(problem, design)) << problem.name;
    return false;
  }
  EXPECT_EQ(result.status, Status::converged) << problem.name << "; " << result.plan;
  return true;
}

TEST(OrdinaryProblems, ConvergeOrHaveNoOptimum) {
  int without_optimum = 0;
  for (std::uint64_t seed = 0; seed < 150 * families().size(); ++seed) {
    const Case problem = ordinary_problem(seed);
    without_optimum += has_optimum(problem, problem.sample.design(problem.degree)) ? 0 : 1;
  }
  EXPECT_GT(without_optimum, 0);
}

TEST(OrdinaryProblems, ConvergeOrHaveNoOptimumWithManyLabels) {
  int without_optimum = 0;
  for (std::uint64_t seed = 0; seed < 100 * families().size(); ++seed) {
    Case problem = ordinary_problem(seed);
    if (problem.options.loss != Loss::logistic) continue;
    Random random(seed);
    std::vector<std::string> labels{"a", "b", "c", "d", "e", "rare"};
    labels.erase(labels.begin(), labels.begin() + random.whole(0, 3));
    const auto rare = static_cast<Index>(labels.size()) - 1;
    for (double& label : problem.sample.y)
      if (random.whole(0, 2) == 0) label = static_cast<double>(random.whole(0, rare - 1));
    std::fill_n(problem.sample.y.begin() + 20, random.whole(1, 5), static_cast<double>(rare));
    const Design design = make_design(problem.sample.view(), problem.sample.y,
                                      {.degree = problem.degree, .labels = labels});
    without_optimum += has_optimum(problem, design) ? 0 : 1;
  }
  EXPECT_GT(without_optimum, 0);
}

/// Each slope may be spared or penalised more, and kept to one side of 0, or near half its free
/// value.
void add_limits(Case& problem, const Fit& free, Random random) {
  for (std::size_t j = 1; j < free.terms.size(); ++j) {
    const std::string& term = free.terms[j];
    const double half = free.coefficients[j] / 2;
    if (const Index kind = random.whole(0, 3); kind < 2)
      problem.options.penalty_factors.push_back({term, kind == 0 ? 0 : random.uniform(0.1, 10)});
    const std::array<Bound, 3> bounds{
        {{term, 0},
         {term, -HUGE_VAL, 0},
         {term, half - std::abs(half) / 4, half + std::abs(half) / 4}}};
    // Under a link, the last can force margins of thousands, where float64 has no curvature.
    if (const Index kind = random.whole(0, 5);
        kind < (family_of(problem.options.loss).of_residual ? 3 : 2))
      problem.options.bounds.push_back(bounds.at(kind));
  }
  if (random.whole(0, 5) == 0) problem.options.bounds.push_back({free.terms[0], 0});
}

TEST(OrdinaryProblems, MeetTheOptimalityConditionsWithFactorsAndBounds) {
  int bound = 0;
  for (std::uint64_t seed = 0; seed < 30 * families().size(); ++seed) {
    Case problem = ordinary_problem(seed);
    const Design design = problem.sample.design(problem.degree);
    const Fit free = fit(design, problem.options);
    if (!usable(free.status)) continue;
    add_limits(problem, free, Random(seed));
    const Fit result = fit(design, problem.options);
    if (result.status == Status::no_optimum) {
      // The second column may be a rare level.
      EXPECT_TRUE(result.message.contains("c2") || runs_off(problem, design)) << problem.name;
      continue;
    }
    ASSERT_EQ(result.status, Status::converged) << problem.name << "; " << result.plan;
    bound += result.at_bounds.empty() ? 0 : 1;
    const Check worst = compare(design, problem.options).pairs.at(0).worst();
    EXPECT_TRUE(worst.passed()) << problem.name << "; " << worst.quantity;
  }
  EXPECT_GT(bound, 100);
}

}  // namespace
}  // namespace talweg::test
