#include "cpu/residents.hpp"

#include <algorithm>

#include "cpu/kernels/steps.hpp"
#include "cpu/parallel.hpp"
#include "cpu/passes.hpp"

namespace talweg::cpu {
namespace {

/// Steps one run. `evaluate` leaves the gradient in the buffers and returns the loss.
template <class Evaluate>
void step_by_step(const StepKernels& kernels, Run& run, Index steps, Evaluate evaluate) {
  RunBuffers buffers(run);
  for (Index count = 0; count < steps && run.progress.state == RunState::running; ++count) {
    const double loss = evaluate(buffers);
    kernels.step(run.rule, buffers, loss, run.progress);
  }
  std::copy_n(buffers.weights.data(), buffers.size, run.weights.begin());
}

class CpuRows final : public ResidentRows {
 public:
  CpuRows(const Machine& machine, const RowBlock& rows, Basis basis, LossFunction loss)
      : kernels_(step_kernels(machine.set)),
        basis_(std::move(basis)),
        passes_(passes_over(machine, rows, basis_, loss)) {}

  Sums evaluate(std::span<const double> weights, Gram gram) override {
    if (gram != Gram::none) {
      return passes_->with_gram(weights.data(),
                                gram == Gram::rough ? Precision::float32 : Precision::float64);
    }
    Sums sums;
    sums.gradient.resize(weights.size());
    sums.loss = passes_->gradient(weights.data(), sums.gradient.data(), nullptr).loss;
    return sums;
  }

  void advance(std::span<Run> runs, Index steps) override {
    for (Run& run : runs) {
      step_by_step(kernels_, run, steps, [&](RunBuffers& buffers) {
        return passes_->gradient(buffers.weights.data(), buffers.gradient.data(), nullptr).loss;
      });
    }
  }

 private:
  const StepKernels& kernels_;
  Basis basis_;
  std::unique_ptr<Passes> passes_;
};

class CpuQuadratic final : public Resident {
 public:
  CpuQuadratic(const Machine& machine, const Quadratic& quadratic)
      : threads_(machine.threads),
        kernels_(step_kernels(machine.set)),
        packed_(kernels_.pack(quadratic)) {}

  void advance(std::span<Run> runs, Index steps) override {
    // A product is bound by the cache that holds the matrix, so an entry counts for more here.
    const auto entries = static_cast<double>(packed_.gram.size());
    const int run_threads = useful_threads(threads_, std::ssize(runs),
                                           entries * static_cast<double>(steps * std::ssize(runs)));
    const int product_threads = useful_threads(threads_, packed_.panels, 4 * entries);
    if (product_threads > run_threads) {
      for (Run& run : runs) share_each_product(run, steps, product_threads);
      return;
    }
    std::vector<RunBuffers> buffers(runs.begin(), runs.end());
    for_each_task(std::ssize(runs), run_threads, [&](Index k, int) {
      RunProgress progress = runs[k].progress;  // A copy, since neighbours share a cache line.
      kernels_.burst(packed_, runs[k].rule, buffers[k], steps, progress);
      runs[k].progress = progress;
      std::copy_n(buffers[k].weights.data(), buffers[k].size, runs[k].weights.begin());
    });
  }

 private:
  void share_each_product(Run& run, Index steps, int threads) const {
    step_by_step(kernels_, run, steps, [&](RunBuffers& buffers) {
    // A static share keeps each part of the matrix in one core's cache.
#pragma omp parallel for schedule(static) num_threads(threads)
      for (int part = 0; part < threads; ++part) {
        kernels_.multiply(packed_, packed_.panels * part / threads,
                          packed_.panels * (part + 1) / threads, buffers);
      }
      return kernels_.loss(packed_, buffers);
    });
  }

  int threads_;
  const StepKernels& kernels_;
  PackedQuadratic packed_;
};

}  // namespace

std::unique_ptr<ResidentRows> load_rows(const Machine& machine, const RowBlock& rows,
                                        const Basis& basis, LossFunction loss) {
  return std::make_unique<CpuRows>(machine, rows, basis, loss);
}

std::unique_ptr<Resident> load_quadratic(const Machine& machine, const Quadratic& quadratic) {
  return std::make_unique<CpuQuadratic>(machine, quadratic);
}

void step_once(const Machine& machine, Run& run, const Sums& sums) {
  step_by_step(step_kernels(machine.set), run, 1, [&](RunBuffers& buffers) {
    std::ranges::copy(sums.gradient, buffers.gradient.data());
    return sums.loss;
  });
}

}  // namespace talweg::cpu
