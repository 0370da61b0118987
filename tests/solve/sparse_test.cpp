#include <fmt/format.h>

#include <ranges>

#include "core/model/absorbed.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/compressed.hpp"
#include "tests/support/problems.hpp"

namespace talweg::test {
namespace {

/// The first column is full, and far from 0. The last is empty.
Sample mostly_zero(Index rows, Index columns, double density) {
  Random random(4);
  const auto value = [&](Index, Index j) {
    if (j == 0) return 1000 + random.normal();
    return j + 1 < columns && random.uniform(0, 1) < density ? 1 + random.normal() : 0.0;
  };
  return {rows, columns, value,
          [&](auto x) { return (x[0] - 1000) / 2 + x[1] - x[2] + random.normal(); }};
}

class SparseRowsOn : public OnBackend {};

TEST_P(SparseRowsOn, FitAsDenseRowsDo) {
  for (const Loss loss : {Loss::squared, Loss::huber, Loss::logistic, Loss::poisson}) {
    Sample sample = for_loss(mostly_zero(300, 9, 0.3), loss);
    for (Index i = 0; i < sample.rows; ++i) sample.weights.push_back(static_cast<double>(i % 3));
    for (const FitOptions& options :
         {FitOptions{.loss = loss, .standard_errors = true, .errors = Errors::hc3},
          FitOptions{.loss = loss, .lambda = 0.02, .p = 1},
          FitOptions{.loss = loss,
                     .method = Method::plain,
                     .steps = 3,
                     .plain = {.step = 1e-7, .gradient = GradientSource::rows}}}) {
      SCOPED_TRACE(fmt::format("{}, lambda {}", name_of(loss), options.lambda));
      const Fit expected = fit(sample.design(), options);
      const Fit found = fit_here(Compressed(sample).design(), options);
      ASSERT_TRUE(usable(found.status));
      EXPECT_LT(relative_error(found.coefficients, expected.coefficients), 1e-10);
      ASSERT_EQ(found.inference.size(), expected.inference.size());
      if (found.inference.empty()) continue;
      EXPECT_NEAR(found.inference[2]->standard_error / expected.inference[2]->standard_error, 1,
                  1e-9);
    }
  }
}

TEST_P(SparseRowsOn, AreNeverMadeDense) {
  const Sample sample = mostly_zero(150, 1100, 0.01);
  const Compressed rows(sample);
  for (const FitOptions& options : {FitOptions{.lambda = 1}, FitOptions{.lambda = 0.2, .p = 1},
                                    FitOptions{.lambda = 1, .p = 1.7}}) {
    const Fit found = fit_here(rows.design(), options);
    ASSERT_EQ(found.status, Status::converged);
    EXPECT_THAT(found.plan, testing::Not(testing::HasSubstr("Cholesky")));
    EXPECT_LT(relative_error(found.coefficients, fit(sample.design(), options).coefficients), 1e-9);
    EXPECT_EQ(fit_here(rows.design(), options).coefficients, found.coefficients);
  }
  const Index before = backend_->usage().bytes_uploaded;
  backend_->load(rows.design().rows)->evaluate({Basis{{Term{}}}, {}, {}}, {});
  EXPECT_LT(backend_->usage().bytes_uploaded - before, 40 * std::ssize(rows.values));
}

TEST_P(SparseRowsOn, SelectRowsWithRepeats) {
  const Sample sample = mostly_zero(70, 12, 0.3);
  const Compressed rows(sample);
  const Design design = sample.design(2);
  const Selection selection{{0, 3, 3, 3, 8, 21, 21, 40, 69}};
  const ExtendedVector coefficients = to_extended(Random(1).normals(design.terms.size(), 1e-3));
  const Point point{design.terms, coefficients, {}};
  const auto dense = backend_->load(design.rows)->select(selection);
  const auto sparse = backend_->load(rows.design().rows)->select(selection);
  const Sums expected = dense->evaluate(point, {SecondOrder::moments});
  const Sums found = sparse->evaluate(point, {SecondOrder::moments});
  EXPECT_LT(relative_error(to_double(found.gradient), to_double(expected.gradient)), 1e-13);
  EXPECT_LT(relative_error(to_double(found.term_squares), to_double(expected.term_squares)), 1e-13);
  const std::vector<Index> columns{0, 1, 2, 3, 4, 5, 6, 7, 11, kTargetColumn};
  for (const auto& [a, b] : std::views::zip(sparse->ranges(columns, 1), dense->ranges(columns, 1)))
    EXPECT_EQ(std::pair(a.min, a.max), std::pair(b.min, b.max));
}

TEST_P(SparseRowsOn, AbsorbLevelsAsIfTheyWereListed) {
  Random random(2);
  std::string text = "y,x,a,b,c\n";
  for (Index i = 0; i < 400; ++i) {
    text += fmt::format("{},{},a{},b{},c{}\n", random.whole(1, 9), random.normal(), i % 40,
                        random.whole(0, 7), random.whole(0, 2));
  }
  for (const Loss loss : {Loss::squared, Loss::poisson}) {
    const FitOptions options{.loss = loss, .standard_errors = true, .errors = Errors::hc1};
    const Design design = design_of(text, {.formula = "y ~ x | a + b + c", .loss = loss});
    Fit found = fit_here(design, options);
    absorb(design, found);
    const Fit listed =
        fit(design_of(text, {.formula = "y ~ x + a + b + c", .loss = loss}), options);
    ASSERT_EQ(found.terms, std::vector<std::string>{"x"});
    EXPECT_NEAR(found.coefficients[0], listed.coefficients[1], 1e-12);
    EXPECT_NEAR(found.inference[0]->standard_error / listed.inference[1]->standard_error, 1, 1e-9);
  }
}

TALWEG_TEST_ON(SparseRowsOn, every_backend());

TEST(CompressedRows, MustBeWellFormed) {
  const Vector values{1, 2, 3};
  const auto design_with = [&](const std::vector<std::int32_t>& places,
                               const std::vector<Index>& starts) {
    return [=] {
      make_design(MatrixView::compressed_rows(values.data(), places.data(), starts.data(), 2, 3),
                  Vector{1, 2});
    };
  };
  EXPECT_NO_THROW(design_with({0, 2, 1}, {0, 2, 3})());
  EXPECT_THAT(design_with({2, 2, 1}, {0, 2, 3}), refuses("in row 1"));
  EXPECT_THAT(design_with({0, 2, 3}, {0, 2, 3}), refuses("in row 2"));
  EXPECT_THAT(design_with({0, 2, -1}, {0, 2, 3}), refuses("in row 2"));
  EXPECT_THAT(design_with({0, 2, 1}, {0, 3, 2}), refuses("or fall"));
}

}  // namespace
}  // namespace talweg::test
