// Robust and clustered errors on each backend, beside the textbook formulas.
#include <format>
#include <map>
#include <numeric>

#include "tests/support/backends.hpp"
#include "tests/support/problems.hpp"

namespace talweg::test {
namespace {

class Uncertainty : public OnBackend {};

double inner(const Vector& a, const Vector& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

/// Of a positive definite matrix, by Gauss and Jordan's elimination in place.
std::vector<Vector> inverted(std::vector<Vector> matrix) {
  for (std::size_t j = 0; j < matrix.size(); ++j) {
    const double pivot = std::exchange(matrix[j][j], 1);
    for (double& entry : matrix[j]) entry /= pivot;
    for (std::size_t i = 0; i < matrix.size(); ++i) {
      const double factor = i == j ? 0 : std::exchange(matrix[i][j], 0);
      for (std::size_t k = 0; k < matrix.size(); ++k) matrix[i][k] -= factor * matrix[j][k];
    }
  }
  return matrix;
}

/// For a weighted Poisson fit of degree 1. With no clusters, each row is one.
Vector textbook_errors(const Sample& sample, const Fit& fit, const Vector& clusters) {
  const Index size = sample.columns + 1;
  const auto terms_of = [&](Index i) {
    Vector terms{1};
    terms.append_range(std::span(sample.x).subspan(i * sample.columns, sample.columns));
    return terms;
  };
  std::vector<Vector> hessian(size, Vector(size));
  for (Index i = 0; i < sample.rows; ++i) {
    const Vector x = terms_of(i);
    const double curvature = sample.weights[i] * std::exp(inner(x, fit.coefficients));
    for (Index k = 0; k < size * size; ++k)
      hessian[k / size][k % size] += curvature * x[k / size] * x[k % size];
  }
  const std::vector<Vector> bread = inverted(hessian);
  const bool hc3 = fit.options.errors == Errors::hc3;
  std::map<double, Vector> influences;
  for (Index i = 0; i < sample.rows; ++i) {
    if (sample.weights[i] == 0) continue;
    const Vector x = terms_of(i);
    Vector along;
    for (const Vector& row : bread) along.push_back(inner(row, x));
    const double mean = std::exp(inner(x, fit.coefficients));
    const double leverage = hc3 ? sample.weights[i] * mean * inner(x, along) : 0;
    const double key = clusters.empty() ? static_cast<double>(i) : clusters[i];
    Vector& sum = influences.try_emplace(key, size).first->second;
    for (Index j = 0; j < size; ++j)
      sum[j] += sample.weights[i] * (sample.y[i] - mean) / (1 - leverage) * along[j];
  }
  const auto rows = static_cast<double>(fit.rows);
  const auto groups = static_cast<double>(influences.size());
  const double factor =
      hc3 ? 1 : groups / (groups - 1) * (rows - 1) / (rows - static_cast<double>(size));
  Vector errors(size);
  for (const auto& [key, sum] : influences) {
    for (Index j = 0; j < size; ++j) errors[j] = std::hypot(errors[j], std::sqrt(factor) * sum[j]);
  }
  return errors;
}

Vector errors_of(const Fit& fit) {
  Vector errors;
  for (const auto& term : fit.inference) errors.push_back(term ? term->standard_error : NAN);
  return errors;
}

TEST_P(Uncertainty, SandwichesAreTheTextbooks) {
  for (const Index columns : {3, 19}) {
    Sample sample = for_loss(Sample::random(700, columns, 3), Loss::poisson);
    Vector firms;
    for (Index i = 0; i < sample.rows; ++i) {
      sample.weights.push_back(static_cast<double>(i % 5) / 2);
      firms.push_back(static_cast<double>(i % 2 == 0 ? -1 : i % 37));  // One is large.
    }
    for (const Errors errors : {Errors::hc1, Errors::hc3, Errors::classical}) {
      const Vector clusters = errors == Errors::classical ? firms : Vector();
      MatrixTerms terms{.weights = sample.weights};
      if (!clusters.empty()) terms.clusters = {clusters};
      const Fit fit = fit_here(make_design(sample.view(), sample.y, terms),
                               {.loss = Loss::poisson, .standard_errors = true, .errors = errors});
      EXPECT_LT(relative_error(errors_of(fit), textbook_errors(sample, fit, clusters)), 1e-9);
    }
  }
}

TEST_P(Uncertainty, ManyLevelsAndHighPowersAgreeWithTheDefaultBackend) {
  Random random(5);
  std::string text = "x,g,firm,year,y\n";
  for (Index i = 0; i < 300; ++i) {
    text += std::format("{},g{},{},{},{}\n", random.uniform(3, 9), i % 14, random.whole(0, 50),
                        random.whole(0, 30), random.normal());
  }
  text += "4,alone,1,1,2\n";
  for (const char* formula : {"y ~ x + g", "y ~ poly(x, 12)", "y ~ x + I(x + 1e-7 * sin(x))"}) {
    for (const Errors errors : {Errors::hc3, Errors::hc1}) {
      SCOPED_TRACE(formula);
      TableTerms terms{.formula = formula};
      if (errors == Errors::hc1) terms.cluster = {"firm", "year"};
      const Design design = design_of(text, terms);
      const FitOptions options{.standard_errors = true, .errors = errors};
      const Fit found = fit_here(design, options);
      const Fit expected = fit(design, options);
      EXPECT_NEAR(errors_of(found)[1] / errors_of(expected)[1], 1, 1e-7);
      EXPECT_EQ(found.warnings, expected.warnings);
    }
  }
}

TALWEG_TEST_ON(Uncertainty, every_backend());

}  // namespace
}  // namespace talweg::test
