#include <fmt/format.h>

#include <cmath>

#include "tests/backend/by_hand.hpp"
#include "tests/support/backends.hpp"

namespace talweg::test {
namespace {

using Runs = std::vector<talweg::Run>;

/// No penalty, ridge, lasso, Lp and the elastic net in turn, each with its own step.
Runs varied_runs(const Design& design, Index count) {
  const Index size = design.terms.size();
  const double step = 0.2 / static_cast<double>(design.rows.columns.rows + size);
  Runs runs;
  for (Index k = 0; k < count; ++k) {
    const Index kind = k % 5;
    talweg::Run run{{.step = step / (1 + 0.1 * static_cast<double>(k)),
                     .p = kind == 2   ? 1
                          : kind == 3 ? 1.3
                                      : 2,
                     .proximal = kind >= 2},
                    {},
                    Random(k).normals(size, 0.3),
                    Vector(size, kind == 4 ? 3 : 0),
                    Vector(size, kind == 0 ? 0 : 5)};
    run.l1[0] = run.lp[0] = 0;
    runs.push_back(run);
  }
  return runs;
}

class Advance : public OnBackend {
 protected:
  void advance(const Design& design, bool from_gram, Runs& runs, Index steps,
               LossFunction loss = {}) const {
    from_gram ? backend_->load(quadratic_by_hand(design.rows, design.terms))->advance(runs, steps)
              : backend_->load(design.rows)->advance(design.terms, loss, runs, steps);
  }

  /// Returns the runs as the backend left them.
  Runs expect_like_the_loop(const Design& design, bool from_gram, Runs runs, Index steps,
                            LossFunction loss = {}) const {
    Runs expected = runs;
    advance(design, from_gram, runs, steps, loss);
    for (std::size_t k = 0; k < runs.size(); ++k) {
      SCOPED_TRACE(
          fmt::format("{} terms, run {}, from Gram: {}", design.terms.size(), k, from_gram));
      advance_by_hand(design.rows, design.terms, loss, expected[k], steps);
      EXPECT_EQ(runs[k].progress.steps, expected[k].progress.steps);
      EXPECT_EQ(runs[k].progress.state, expected[k].progress.state);
      EXPECT_LT(relative_error(runs[k].coefficients, expected[k].coefficients), 1e-12);
    }
    return runs;
  }
};

TEST_P(Advance, MatchesStepsWorkedOnPaper) {
  // w ← w − (2w − 8) / 4 goes 0, 2, 3, 3.5.
  Runs runs{{{.step = 0.25}, {}, {0}, {0}, {0}}};
  backend_->load(Quadratic{{2}, {8}, {4}, {0}})->advance(runs, 3);
  EXPECT_EQ(runs[0].coefficients, Vector{3.5});
  EXPECT_EQ(runs[0].progress.steps, 3);
}

TEST_P(Advance, StepsFromAGramMatrixOfAnyWidth) {
  for (const Index size :
       {1, 3, 4, 5, 8, 9, 12, 15, 16, 17, 23, 28, 31, 32, 33, 64, 65, 257, 340}) {
    const Sample sample = Sample::random(21, size - 1, 1);
    const Design design = sample.design();
    expect_like_the_loop(design, true, varied_runs(design, 5), 4);
  }
}

TEST_P(Advance, StepsManyRunsAtOnce) {
  for (const Index size : {3, 15, 70}) {
    const Sample sample = Sample::random(21, size - 1, 2);
    const Design design = sample.design();
    expect_like_the_loop(design, true, varied_runs(design, 37), 3);
    Runs smooth = varied_runs(design, 37);
    std::erase_if(smooth, [](const auto& run) { return run.rule.proximal; });
    expect_like_the_loop(design, true, smooth, 3);
  }
}

TEST_P(Advance, StepsFromRows) {
  for (const auto& [rows, columns] :
       {std::pair{33, 32}, {100, 4}, {17, 270}, {3001, 11}, {131, 260}}) {
    const Sample sample = Sample::random(rows, columns, 3);
    const Design design = sample.design();
    expect_like_the_loop(design, false, varied_runs(design, 5), 2);
    expect_like_the_loop(design, false, varied_runs(design, 1), 3);
  }
}

TEST_P(Advance, StepsFromPolynomialRows) {
  for (const auto& [columns, degree] : {std::pair{1, 14}, {1, 20}, {2, 3}}) {
    Random random(4);
    const Sample sample(
        70, columns, [&](Index, Index) { return random.uniform(-1, 1); },
        [](auto x) { return std::cos(x[0]); });
    const Design design = sample.design(degree);
    expect_like_the_loop(design, false, varied_runs(design, 5), 3);
  }
}

TEST_P(Advance, StepsOnLogisticLoss) {
  Sample sample = Sample::random(90, 6, 5);
  for (double& label : sample.y) label = label > 3 ? 1 : 0;
  const Design design = sample.design();
  expect_like_the_loop(design, false, varied_runs(design, 5), 5, LossFunction{Loss::logistic});
}

TEST_P(Advance, StopsEachRunAtItsOwnStep) {
  for (const auto& [rows, columns, from_gram] : {std::tuple{60, 6, true},
                                                 {90, 40, true},
                                                 {30, 260, true},
                                                 {60, 6, false},
                                                 {2500, 13, false}}) {
    const Sample sample = Sample::random(rows, columns, 6);
    const Design design = sample.design();
    Runs runs = varied_runs(design, rows > 1000 ? 1 : 4);
    for (std::size_t k = 0; k < runs.size(); ++k) {
      runs[k].rule.step *= 3;
      (k % 2 == 0 ? runs[k].rule.stop_change : runs[k].rule.stop_gradient) =
          k % 2 == 0 ? 0.3 : rows;
    }
    for (const auto& run : expect_like_the_loop(design, from_gram, runs, 40)) {
      EXPECT_NE(run.progress.state, RunState::running);
      EXPECT_GT(run.progress.steps, 0);
    }
  }
}

TEST_P(Advance, GivesTheSameBitsAtAnyBurstLength) {
  const Sample sample = Sample::random(40, 14, 7);
  const Design design = sample.design();
  Runs whole = varied_runs(design, 2);
  for (auto& run : whole) run.rule.step /= 1000;
  whole[1].progress.steps = 500;
  Runs pieces = whole;
  const auto resident = backend_->load(quadratic_by_hand(design.rows, design.terms));
  resident->advance(whole, 2100);
  for (const Index steps : {1, 1022, 1, 1, 0, 1075}) resident->advance(pieces, steps);
  for (std::size_t k = 0; k < whole.size(); ++k)
    EXPECT_EQ(pieces[k].coefficients, whole[k].coefficients);
  EXPECT_EQ(pieces[1].progress.steps, 2600);
}

TEST_P(Advance, MarksADivergedRunAndLeavesTheOthers) {
  for (const Index columns : {4, 33}) {
    const Sample sample = Sample::random(50, columns, 8);
    const Design design = sample.design();
    Runs runs = varied_runs(design, 4);
    for (auto& run : runs) run.progress.steps = kSettleInterval - 20;
    runs[1].rule.step = runs[3].rule.step = 1e30;
    runs[3].lp.assign(columns + 1, 1e-300);
    advance(design, true, runs, 30);
    for (const int k : {0, 2}) EXPECT_EQ(runs[k].progress.steps, kSettleInterval + 10);
    for (const int k : {1, 3}) {
      EXPECT_EQ(runs[k].progress.state, RunState::diverged);
      EXPECT_EQ(runs[k].progress.steps, kSettleInterval);
    }
  }
}

TEST_P(Advance, ZeroesAWeightBeforeItBecomesSubnormal) {
  Runs runs{{{.step = 0.25}, {}, {1}, {0}, {0}}};
  backend_->load(Quadratic{{1}, {0}, {0}, {0}})->advance(runs, 3 * kSettleInterval);
  EXPECT_EQ(runs[0].coefficients, Vector{0});
}

TEST_P(Advance, ProximalStepHoldsOverWideRanges) {
  Vector values;
  Vector strengths;
  for (const double value : {1e-9, -0.3, 1.0, 7e8}) {
    for (const double strength : {0.0, 1e-12, 0.01, 0.99, 40.0, 1e9}) {
      values.push_back(value);
      strengths.push_back(strength);
    }
  }
  const Vector zeros(values.size());
  const auto flat =
      backend_->load(Quadratic{Vector(values.size() * values.size()), zeros, zeros, zeros});
  for (const double p : {1.0, 1.001, 1.25, 1.5, 1.999, 2.0}) {
    Runs runs{{{.step = 1, .p = p, .proximal = true}, {}, values, zeros, strengths}};
    flat->advance(runs, 1);
    for (std::size_t j = 0; j < values.size(); ++j) {
      EXPECT_NEAR(runs[0].coefficients[j], proximal_by_hand(values[j], 0, strengths[j], p),
                  1e-14 * std::abs(values[j]))
          << "p " << p << ", value " << values[j] << ", strength " << strengths[j];
    }
  }
}

TALWEG_TEST_ON(Advance, every_backend());

}  // namespace
}  // namespace talweg::test
