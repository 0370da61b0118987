#include "cpu/cpu_backend.hpp"

#include <omp.h>

#include <algorithm>

#include "cpu/cholesky.hpp"
#include "cpu/kernels/extended.hpp"
#include "cpu/kernels/steps.hpp"
#include "cpu/passes.hpp"
#include "cpu/residents.hpp"

namespace talweg::cpu {
namespace {

class CpuBackend final : public HostBackend {
 public:
  explicit CpuBackend(const Machine& machine)
      : machine_(machine),
        extended_(extended_kernels(machine.set)),
        steps_(step_kernels(machine.set)) {}

  std::string name() const override { return "cpu"; }

  std::string device() const override {
    return std::string(name_of(machine_.set)) + ", " + std::to_string(machine_.threads) +
           (machine_.threads == 1 ? " thread" : " threads");
  }

  Throughput throughput() const override {
    const double per_thread = machine_.set == InstructionSet::avx512 ? 3e10
                              : machine_.set == InstructionSet::avx2 ? 1.6e10
                                                                     : 4e9;
    return {.multiply_adds = per_thread * machine_.threads,
            .memory_bytes = std::min(1e10 * machine_.threads, 8e10),
            .step_seconds = 1e-8};
  }

  double free_bytes() const override { return HUGE_VAL; }
  int threads() const override { return machine_.threads; }

  std::unique_ptr<ResidentRows> load(const RowBlock& rows, const Basis& basis,
                                     LossFunction loss) override {
    return load_rows(machine_, rows, basis, loss);
  }

  std::unique_ptr<Resident> load(const Quadratic& quadratic) override {
    return load_quadratic(machine_, quadratic);
  }

  Audit audit(const RowBlock& rows, const Basis& basis, LossFunction loss,
              std::span<const DoubleDouble> weights, Arithmetic arithmetic,
              std::span<double> by_row) override {
    const std::unique_ptr<Passes> passes = passes_over(machine_, rows, basis, loss);
    double* wanted = by_row.empty() ? nullptr : by_row.data();
    if (arithmetic == Arithmetic::double_double)
      return passes->extended_audit(weights.data(), wanted);
    std::vector<double> gradient(weights.size());
    const RowTotals totals = passes->gradient(to_double(weights).data(), gradient.data(), wanted);
    return {totals, to_extended(gradient)};
  }

  TermMoments term_moments(const RowBlock& rows, const Basis& basis) override {
    return passes_over(machine_, rows, basis)->term_moments();
  }

  void step(Run& run, const Sums& sums) const override { step_once(machine_, run, sums); }

  std::vector<DoubleDouble> extended_gram(const RowBlock& rows, const Basis& basis) override {
    return passes_over(machine_, rows, basis)->extended_gram();
  }

  bool cholesky(std::span<double> matrix, Index size, Precision precision) override {
    return cpu::cholesky(machine_, matrix.data(), size, precision);
  }

  DoubleDouble dot(const DoubleDouble* a, const DoubleDouble* b, Index count) const override {
    return extended_.dot(a, b, count);
  }

  void add_scaled(DoubleDouble* y, DoubleDouble factor, const DoubleDouble* x,
                  Index count) const override {
    extended_.add_scaled(y, factor, x, count);
  }

  void add_scaled(double* y, double factor, const double* x, Index count) const override {
    steps_.add_scaled(y, factor, x, count);
  }

 private:
  Machine machine_;
  const ExtendedKernels& extended_;
  const StepKernels& steps_;
};

}  // namespace

std::unique_ptr<HostBackend> make_backend(int threads, InstructionSet set) {
  return std::make_unique<CpuBackend>(Machine{set, threads > 0 ? threads : omp_get_max_threads()});
}

}  // namespace talweg::cpu
