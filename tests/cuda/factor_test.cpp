// Float32 Gram matrices and cuSOLVER's factors.
#include "core/compare/compare.hpp"
#include "core/dataset/backends.hpp"
#include "core/dataset/gpu_cholesky.hpp"
#include "core/solve/fit.hpp"
#include "talweg/backend/accelerator.hpp"
#include "talweg/backend/host_maths.hpp"
#include "tests/standin/control.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/data.hpp"

namespace talweg::test {
namespace {

/// With a unit diagonal, and positive definite if `correlation` is below 1.
Vector correlations(Index size, double correlation) {
  Vector matrix(size * size);
  for (Index k = 0; k < size * size; ++k)
    matrix[k] = std::pow(correlation, std::abs(k / size - k % size));
  return matrix;
}

class CardFactors : public OnBackend {
 protected:
  Vector gram(const Sample& sample, Backend& backend, Arithmetic arithmetic) const {
    const Design design = sample.design();
    return backend.load(design.rows)
        ->evaluate({design.terms, {}, {}}, {SecondOrder::gram, arithmetic})
        .gram;
  }
};

TEST_P(CardFactors, AreTheCpus) {
  for (const Index size : {1, 37, 300}) {
    Vector expected = correlations(size, 0.9);
    const std::optional<Vector> found = backend_->accelerator()->cholesky(expected, size);
    ASSERT_TRUE(found && cholesky(expected, size, 1));
    ASSERT_EQ(found->size(), expected.size());
    for (Index k = 0; k < size * size; ++k) {
      if (k % size > k / size) continue;
      ASSERT_NEAR((*found)[k], expected[k], 1e-13);
    }
  }
  EXPECT_EQ(backend_->accelerator()->cholesky(correlations(40, 1.1), 40), Vector());
}

TEST_P(CardFactors, Float32SumsOfManyRowsKeepTheirDigits) {
  Sample sample = Sample::random(70'001, 2, 2);
  for (double& value : sample.x) value += 3;
  const double error = relative_error(gram(sample, *backend_, Arithmetic::float32),
                                      gram(sample, *open_cpu(1), Arithmetic::float64));
  EXPECT_LT(error, 3e-6);
  EXPECT_GT(error, 1e-13);
}

TEST_P(CardFactors, WeightsBeyondFloat32sRangeGetFloat64) {
  for (const Index columns : {5, 260}) {
    for (const double weight : {1e-60, 1e60}) {
      Sample sample = Sample::random(40, columns, 3);
      sample.weights.assign(sample.rows, weight);
      EXPECT_LT(relative_error(gram(sample, *backend_, Arithmetic::float32),
                               gram(sample, *open_cpu(1), Arithmetic::float64)),
                1e-13);
    }
  }
}

TALWEG_TEST_ON(CardFactors, (std::vector<std::string>{"standin_shuffled", "gpu", "gpu_small"}));

class FactorFaults : public OnBackend {
 protected:
  void TearDown() override { standin::inject(standin::Fault::none); }
};

TEST_P(FactorFaults, LeaveTheRightFactor) {
  using enum standin::Fault;
  Vector expected = correlations(50, 0.5);
  cholesky(expected, 50, 1);
  for (const auto fault : {none, no_cusolver, wrong_factor, out_of_memory}) {
    Executor executor(open_cpu(1), backend_, OnFault::fall_back);
    standin::inject(fault);
    const int before = standin::counts().factorisations;
    Vector matrix = correlations(50, 0.5);
    ASSERT_TRUE(cholesky_on_gpu(executor, matrix, 50, 1));
    EXPECT_NEAR(matrix.back(), expected.back(), 1e-15);
    EXPECT_EQ(standin::counts().factorisations - before,
              fault == none || fault == wrong_factor ? 1 : 0);
    EXPECT_EQ(executor.on_cpu(), fault == wrong_factor || fault == out_of_memory);
  }
}

/// The CPU, as if it were this many times slower.
class SlowCpu : public Backend {
 public:
  explicit SlowCpu(double slowness) : slowness_(slowness) {}

  std::string name() const override { return "slow"; }
  std::string device() const override { return "slow"; }
  Throughput throughput() const override { return {.gram_multiply_adds = 1e11 / slowness_}; }
  double free_bytes() const override { return HUGE_VAL; }
  Usage usage() const override { return cpu_->usage(); }
  std::unique_ptr<ResidentRows> load(const RowBlock& rows) override { return cpu_->load(rows); }
  std::unique_ptr<ResidentQuadratic> load(const Quadratic& gram) override {
    return cpu_->load(gram);
  }

 private:
  double slowness_;
  std::unique_ptr<Backend> cpu_ = open_cpu(1);
};

TEST_P(FactorFaults, AFitSendsTheCardOnlyWhatTheCpuWouldBeSlowAt) {
  const Sample sample = Sample::random(300, 260, 4);
  const FitOptions ridge{.lambda = 0.1};
  for (const double slowness : {1.0, 1e4}) {
    Executor executor(std::make_shared<SlowCpu>(slowness), backend_, OnFault::fail);
    const int before = standin::counts().factorisations;
    const Fit found = fit_on(executor, sample.design(), ridge);
    EXPECT_EQ(standin::counts().factorisations - before, slowness > 1 ? 1 : 0);
    EXPECT_LT(relative_error(found.coefficients, fit(sample.design(), ridge).coefficients), 1e-13);
  }
}

TEST_P(FactorFaults, AreFoundByCompare) {
  const Sample sample = Sample::random(150, 4, 1);
  for (const auto& [fault, quantity] : {std::pair{standin::Fault::wrong_factor, "Cholesky factor"},
                                        {standin::Fault::tensor_float, "float32 Gram matrix"}}) {
    standin::inject(fault);
    const Comparison result = compare_with(backend_, sample.design(), {});
    EXPECT_FALSE(result.agree);
    EXPECT_EQ(result.pairs[1].worst().quantity, quantity);
  }
}

TALWEG_TEST_ON(FactorFaults, std::vector<std::string>{"standin_forward"});

}  // namespace
}  // namespace talweg::test
