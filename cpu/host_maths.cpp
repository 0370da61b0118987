#include "talweg/backend/host_maths.hpp"

#include "cpu/cholesky.hpp"
#include "cpu/kernels/extended.hpp"
#include "cpu/kernels/steps.hpp"

namespace talweg {
namespace {

cpu::InstructionSet best_set() { return cpu::supported_instruction_sets().back(); }

const cpu::ExtendedKernels& best_extended_kernels() {
  static const cpu::ExtendedKernels& kernels = cpu::extended_kernels(best_set());
  return kernels;
}

const cpu::StepKernels& best_step_kernels() {
  static const cpu::StepKernels& kernels = cpu::step_kernels(best_set());
  return kernels;
}

}  // namespace

DoubleDouble dot(const DoubleDouble* a, const DoubleDouble* b, Index count) {
  return best_extended_kernels().dot(a, b, count);
}

void add_scaled(DoubleDouble* y, DoubleDouble factor, const DoubleDouble* x, Index count) {
  best_extended_kernels().add_scaled(y, factor, x, count);
}

void add_scaled(double* y, double factor, const double* x, Index count) {
  best_step_kernels().add_scaled(y, factor, x, count);
}

bool cholesky(std::span<double> matrix, Index size, int threads) {
  return cpu::cholesky({best_set(), threads}, matrix.data(), size);
}

void step_once(Run& run, double loss, std::span<const double> gradient) {
  if (run.progress.state != RunState::running) return;
  cpu::RunBuffers buffers(run);
  std::ranges::copy(gradient, buffers.gradient.data());
  best_step_kernels().step(run.rule, buffers, loss, run.progress);
  std::copy_n(buffers.coefficients.data(), buffers.size, run.coefficients.begin());
}

}  // namespace talweg
