#include "talweg/backend/host_maths.hpp"

#include "cpu/cholesky.hpp"
#include "cpu/kernels/dense.hpp"
#include "cpu/kernels/extended.hpp"
#include "cpu/kernels/steps.hpp"
#include "cpu/parallel.hpp"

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

const cpu::DenseKernels& best_dense_kernels() {
  static const cpu::DenseKernels& kernels = cpu::dense_kernels(best_set());
  return kernels;
}

}  // namespace

double dot(const double* a, const double* b, Index count) {
  return best_dense_kernels().dot(a, b, count);
}

void add_product(double* result, double factor, const MatrixView& left, const MatrixView& right,
                 int threads) {
  constexpr Index kStrip = 192;
  const Index strips = cpu::divide_up(right.columns, kStrip);
  threads = cpu::useful_threads(
      threads, strips,
      static_cast<double>(left.rows * left.columns) * static_cast<double>(right.columns));
  const Index space = std::min(cpu::kProductSpace, cpu::round_up(left.rows, 32) * left.columns);
  const cpu::Buffer<double> spaces(threads * space);
  cpu::for_each_task(strips, threads, [&](Index strip, int thread) {
    MatrixView part = right;
    part.data = static_cast<const double*>(right.data) + strip * kStrip * right.column_stride;
    part.columns = std::min(kStrip, right.columns - strip * kStrip);
    best_dense_kernels().add_product(result + strip * kStrip * left.rows, left.rows, factor, left,
                                     part, spaces.data() + thread * space);
  });
}

void update_and_multiply(double* matrix, Index size, Index stride, const double* u, const double* w,
                         const double* vector, double* product) {
  best_dense_kernels().update_and_multiply(matrix, size, stride, u, w, vector, product);
}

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
