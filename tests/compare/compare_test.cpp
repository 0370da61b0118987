#include "core/compare/compare.hpp"

#include <fmt/format.h>

#include <cmath>

#include "tests/support/backends.hpp"
#include "tests/support/data.hpp"
#include "tests/support/oracle.hpp"

namespace talweg::test {
namespace {

std::vector<std::string> failures(const Comparison& comparison) {
  std::vector<std::string> failed;
  for (const Pair& pair : comparison.pairs) {
    for (const Check& check : pair.checks) {
      if (!check.passed())
        failed.push_back(fmt::format("{} in {}, {}: {:g} > {:g}", check.quantity, pair.a, pair.b,
                                     check.difference, check.tolerance));
    }
  }
  return failed;
}

std::vector<std::pair<Sample, int>> hard_cases() {
  Sample weighted = Sample::random(70, 4, 1);
  for (Index i = 0; i < weighted.rows; ++i)
    weighted.weights.push_back(static_cast<double>(i % 4) / 3);
  Sample dependent = Sample::random(30, 4, 2);
  for (Index i = 0; i < dependent.rows; ++i) {
    dependent.x[4 * i] = 2 * dependent.x[4 * i + 1];
    dependent.x[4 * i + 2] = 0.3;
  }
  const Sample years(
      36, 1, [](Index i, Index) { return 1990 + static_cast<double>(i); },
      [](auto x) { return std::sin(x[0] / 5); });
  const Sample perfect(20, 1, [](Index i, Index) { return i; }, [](auto x) { return 2 * x[0]; });
  return {{Sample::curve(), 14},
          {weighted, 1},
          {weighted, 2},
          {dependent, 1},
          {years, 3},
          {perfect, 1},
          {Sample::random(12, 70, 3), 1}};
}

class Compare : public OnBackend {
 protected:
  Comparison compare_here(const Design& design, const FitOptions& options = {}) const {
    return compare_with(GetParam() == "cpu" ? nullptr : backend_, design, options);
  }
};

TEST_P(Compare, OffsetsThatCancelMostOfTheTargetRaiseNoFalseAlarm) {
  const Sample sample = Sample::random(60, 2, 4);
  Design design = sample.design(1);
  std::vector<double> target(design.rows.target.begin(), design.rows.target.end());
  std::vector<double> offsets(target.size());
  for (std::size_t i = 0; i < target.size(); ++i)
    target[i] += offsets[i] = 1e7 * std::sin(static_cast<double>(i * i));
  design.rows.target = target;
  design.rows.offsets = offsets;
  for (const FitOptions& options :
       {FitOptions{}, FitOptions{.lambda = 0.1}, FitOptions{.method = Method::plain, .steps = 20},
        FitOptions{.loss = Loss::huber, .method = Method::plain, .steps = 20}}) {
    const Comparison result = compare_here(design, options);
    EXPECT_THAT(failures(result), testing::IsEmpty());
    EXPECT_TRUE(result.agree);
    EXPECT_LT(result.pairs.at(0).checks.at(0).tolerance, 1e-6);
  }
}

TEST_P(Compare, OptimaAgreeAndTheClosedFormIsExact) {
  for (const auto& [sample, degree] : hard_cases()) {
    for (const double lambda : {0.0, 1e-3}) {
      SCOPED_TRACE(fmt::format("{} x {}, degree {}, lambda {}", sample.rows, sample.columns, degree,
                               lambda));
      const Comparison result = compare_here(sample.design(degree), {.lambda = lambda});
      EXPECT_THAT(failures(result), testing::IsEmpty());
      EXPECT_TRUE(result.agree);
      EXPECT_EQ(result.pairs.size(), GetParam() == "cpu" ? 1 : 3);
      EXPECT_LT(result.pairs[0].checks[0].tolerance, 1e-10);
      EXPECT_LT(relative_error(result.contenders.back().coefficients,
                               oracle(sample.design(degree), {.lambda = lambda}).coefficients),
                1e-14);
    }
  }
}

TEST_P(Compare, PlainRunsAgreeWithTheClosedFormOfTheirSteps) {
  for (const auto& [sample, degree] : hard_cases()) {
    for (const PlainOptions& way : {PlainOptions{.start = {0.1}},
                                    {.gradient = GradientSource::rows},
                                    {.fast_forward = true}}) {
      SCOPED_TRACE(fmt::format("{} x {}, degree {}", sample.rows, sample.columns, degree));
      const Index steps = way.fast_forward ? 10'000'000'000 : 37;
      const Comparison result = compare_here(
          sample.design(degree),
          {.lambda = degree == 2 ? 0.1 : 0, .method = Method::plain, .steps = steps, .plain = way});
      EXPECT_THAT(failures(result), testing::IsEmpty());
      EXPECT_TRUE(result.agree);
    }
  }
}

TALWEG_TEST_ON(Compare, main_backends());

/// The CPU backend under another name, with one planted fault.
class Faulty : public Backend {
 public:
  enum class Fault { gram_entry, gradient, step };

  explicit Faulty(Fault fault) : fault_(fault) {}

  std::string name() const override { return "cuda"; }
  std::string device() const override { return "a faulty device"; }
  Throughput throughput() const override { return inner_->throughput(); }
  double free_bytes() const override { return inner_->free_bytes(); }
  Usage usage() const override { return inner_->usage(); }
  std::unique_ptr<ResidentQuadratic> load(const Quadratic& quadratic) override {
    return inner_->load(quadratic);
  }

  std::unique_ptr<ResidentRows> load(const RowBlock& rows) override {
    return std::make_unique<Rows>(inner_->load(rows), fault_);
  }

 private:
  struct Rows : ResidentRows {
    Rows(std::unique_ptr<ResidentRows> rows, Fault planted)
        : inner(std::move(rows)), fault(planted) {}

    LevelGram level_gram(const Point& point, std::span<const Index> border) override {
      return inner->level_gram(point, border);
    }

    Sums evaluate(const Point& point, Curvature curvature) override {
      Sums sums = inner->evaluate(point, curvature);
      if (fault == Fault::gram_entry && !sums.gram.empty()) sums.gram.back() *= 1 + 1e-6;
      if (fault == Fault::gradient && point.arithmetic == Arithmetic::float64)
        sums.gradient.back().hi *= 1 + 1e-6;
      return sums;
    }

    BatchSums evaluate_batch(const Batch& batch) override { return inner->evaluate_batch(batch); }
    std::vector<BatchScore> score_batch(const Batch& batch, const Leverages& leverages) override {
      return inner->score_batch(batch, leverages);
    }
    std::vector<double> fit_groups(const SmallFits& fits) override {
      return inner->fit_groups(fits);
    }
    void advance(const Basis& basis, LossFunction loss, std::span<talweg::Run> runs,
                 Index steps) override {
      inner->advance(basis, loss, runs, steps - (fault == Fault::step ? 1 : 0));
    }

    Index rows() const override { return inner->rows(); }
    std::unique_ptr<ResidentRows> select(const Selection& some) override {
      return inner->select(some);
    }
    std::vector<Census> census(const LossFunction& loss, Index count) override {
      return inner->census(loss, count);
    }
    std::vector<Range> ranges(std::span<const Index> of, Index count) override {
      return inner->ranges(of, count);
    }
    Vector gather(std::span<const Index> rows, std::span<const Index> of) override {
      return inner->gather(rows, of);
    }
    Sums hessian_product(const Point& at, std::span<const DoubleDouble> v) override {
      return inner->hessian_product(at, v);
    }
    Score score(const Point& at) override { return inner->score(at); }
    Extremes extremes(const Point& at) override { return inner->extremes(at); }
    std::vector<std::uint64_t> histogram(const Point& at, const RadixDigit& digit) override {
      return inner->histogram(at, digit);
    }
    Likelihood likelihood(const Point& at, LikelihoodRule rule) override {
      return inner->likelihood(at, rule);
    }
    Meat meat(const Point& at, const MeatRequest& request) override {
      return inner->meat(at, request);
    }
    void add_cluster_scores(const Point& at, ClusterRange range, std::span<double> sums) override {
      inner->add_cluster_scores(at, range, sums);
    }
    Vector leverages(const Point& at, InverseRoot root) override {
      return inner->leverages(at, root);
    }
    Vector margins(const Point& at) override { return inner->margins(at); }
    Vector curvatures(const Point& at) override { return inner->curvatures(at); }
    ExtendedVector transposed_product(const Basis& basis, std::span<const double> u,
                                      Arithmetic in) override {
      return inner->transposed_product(basis, u, in);
    }
    Sums kernel(const Basis& basis, const TermScaling& scaling, Arithmetic in) override {
      return inner->kernel(basis, scaling, in);
    }

    std::unique_ptr<ResidentRows> inner;
    Fault fault;
  };

  std::string unused_reason_;
  std::shared_ptr<Backend> inner_ = open_backend("cpu", unused_reason_);
  Fault fault_;
};

TEST(CompareFaults, AreFoundThoughRefinementHidesThem) {
  using enum Faulty::Fault;
  const Sample sample = Sample::curve();
  for (const auto& [fault, quantity] : {std::pair{gram_entry, "Gram matrix"},
                                        {gradient, "gradient"},
                                        {step, "weights after 16 steps"}}) {
    const Comparison result = compare_with(std::make_shared<Faulty>(fault), sample.design(14), {});
    EXPECT_FALSE(result.agree);
    EXPECT_THAT(failures(result), testing::Contains(testing::StartsWith(std::string(quantity) +
                                                                        " in cuda, closed_form")));
    EXPECT_THAT(failures(result), testing::Each(testing::Not(testing::StartsWith("predictions"))));
    EXPECT_TRUE(result.pairs[0].worst().passed());
  }
}

TEST(CompareLimits, SaysWhenTheClosedFormRunsOutOfDigits) {
  Random random(4);
  const Sample sample(
      200, 1, [&](Index, Index) { return std::exp(2 * random.normal()); },
      [](auto x) { return std::log(x[0]); });
  const Comparison result = compare(sample.design(40), {.backend = BackendChoice::cpu});
  EXPECT_THAT(failures(result), testing::IsEmpty());
  EXPECT_THAT(result.not_checked,
              testing::Contains(testing::Field(&NotChecked::name, "closed_form")));
}

TEST(CompareLimits, WarnsBeforeALongRunAndCanBeStopped) {
  const Sample sample = Sample::curve();
  std::string notice;
  FitOptions options{
      .method = Method::plain, .steps = 10'000'000'000, .backend = BackendChoice::cpu};
  options.on_notice = [&](const std::string& text) { notice = text; };
  options.on_progress = [&](const Progress&) { return notice.empty(); };
  const Comparison result = compare(sample.design(14), options);
  EXPECT_THAT(notice, testing::HasSubstr("will take about"));
  EXPECT_TRUE(result.interrupted);
  EXPECT_FALSE(result.agree);
}

}  // namespace
}  // namespace talweg::test
