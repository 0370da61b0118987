#include "cpu/plain_steps.hpp"

#include <algorithm>

#include "cpu/kernels/steps.hpp"
#include "cpu/parallel.hpp"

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
  std::copy_n(buffers.coefficients.data(), buffers.size, run.coefficients.begin());
}

class CpuQuadratic final : public ResidentQuadratic {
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
      std::copy_n(buffers[k].coefficients.data(), buffers[k].size, runs[k].coefficients.begin());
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

Index advance_over_rows(const Machine& machine, Passes& passes, Run& run, Index steps) {
  Index passed = 0;
  step_by_step(step_kernels(machine.set), run, steps, [&](RunBuffers& buffers) {
    ++passed;
    return passes.gradient(buffers.coefficients.data(), buffers.gradient.data(), nullptr).loss;
  });
  return passed;
}

std::unique_ptr<ResidentQuadratic> load_quadratic(const Machine& machine,
                                                  const Quadratic& quadratic) {
  return std::make_unique<CpuQuadratic>(machine, quadratic);
}

}  // namespace talweg::cpu
