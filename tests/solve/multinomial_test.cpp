// The multinomial on each backend, against the comparator's plain loops.
#include <fmt/format.h>

#include "core/compare/compare.hpp"
#include "core/objective/stacking.hpp"
#include "core/solve/fit.hpp"
#include "talweg/backend/host_maths.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/data.hpp"

namespace talweg::test {
namespace {

/// It has rows of weight 0, and with `labels` over 3, no row of the last label.
struct LabelledSample : Sample {
  LabelledSample(Index count, int labels) : Sample(Sample::random(count, 2, 5)) {
    for (Index i = 0; i < count; ++i) {
      y[i] = std::floor(1.5 + 1.49 * std::sin(2 * x[2 * i] + std::sin(40 * y[i])));
      weights.push_back(static_cast<double>(i % 5) / 2);
    }
    for (int label = 0; label < labels; ++label) names.push_back(std::to_string(label));
  }

  Design labelled(int degree = 1) const {
    return make_design(view(), y, {.degree = degree, .weights = weights, .labels = names});
  }

  std::vector<std::string> names;
};

class Multinomial : public OnBackend {};

TEST_P(Multinomial, CompareAgrees) {
  for (const auto& [labels, degree, lambda, p] :
       {std::tuple{3, 1, 0.0, 2.0}, {3, 2, 0.01, 2.0}, {4, 1, 0.01, 1.0}}) {
    const LabelledSample sample(77, labels);
    const Comparison found = compare_with(backend_, sample.labelled(degree),
                                          {.loss = Loss::logistic, .lambda = lambda, .p = p});
    EXPECT_TRUE(found.agree) << summary(found);
  }
}

TEST_P(Multinomial, EveryPlanGivesTheSameFit) {
  const LabelledSample sample(77, 3);
  const Design design = sample.labelled();
  for (const double lambda : {0.0, 0.02}) {
    const FitOptions options{.loss = Loss::logistic,
                             .lambda = lambda,
                             .standard_errors = true,
                             .errors = lambda > 0 ? Errors::classical : Errors::hc1};
    const Fit usual = fit(design, options);
    for (const Plan& plan :
         {Plan{.direction = Direction::conjugate_gradients, .max_gap_ratio = 0.1},
          Plan{.hessian = Arithmetic::double_double, .gradient = Arithmetic::double_double}}) {
      Executor here = executor();
      const Fit forced = fit_on(here, design, options, plan);
      EXPECT_EQ(forced.plan, plan.name());
      EXPECT_THAT(forced.coefficients, near(usual.coefficients, 1e-9)) << forced.plan;
      if (lambda > 0) continue;
      EXPECT_NEAR(forced.inference.back()->standard_error, usual.inference.back()->standard_error,
                  1e-9);
    }
  }
}

TEST_P(Multinomial, AProductIsTheHessiansOwn) {
  const LabelledSample sample(301, 3);
  const Design design = sample.labelled(2);
  const Basis basis = stacked(design.terms, 3);
  Random random(1);
  const ExtendedVector coefficients = to_extended(random.normals(basis.size(), 0.3));
  const Vector vector = random.normals(basis.size(), 1);
  const Point point{basis, coefficients, {.kind = Loss::logistic, .labels = 3}};
  const auto rows = backend_->load(design.rows);
  const Vector gram = rows->evaluate(point, {SecondOrder::gram}).gram;
  Vector expected(basis.size());
  for (Index k = 0; k < std::ssize(gram); ++k)
    expected[k / basis.size()] += gram[k] * vector[k % basis.size()];
  EXPECT_LT(relative_error(to_double(rows->hessian_product(point, to_extended(vector)).gradient),
                           expected),
            1e-13);
}

TALWEG_TEST_ON(Multinomial, every_backend());

}  // namespace
}  // namespace talweg::test
