#include "cpu/cpu_backend.hpp"

#include <omp.h>

#include "cpu/cpu_rows.hpp"
#include "cpu/plain_steps.hpp"

namespace talweg::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const Machine& machine) : machine_(machine) {}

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
            .step_seconds = 1e-8,
            .gram_multiply_adds = per_thread * machine_.threads,
            .float32_multiply_adds = 2 * per_thread * machine_.threads};
  }

  double free_bytes() const override { return HUGE_VAL; }
  Usage usage() const override { return usage_; }

  std::unique_ptr<ResidentRows> load(const RowBlock& rows) override {
    return load_rows(machine_, usage_, {rows});
  }

  std::unique_ptr<ResidentQuadratic> load(const Quadratic& quadratic) override {
    return load_quadratic(machine_, quadratic);
  }

 private:
  Machine machine_;
  Usage usage_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(int threads, InstructionSet set) {
  return std::make_unique<CpuBackend>(Machine{set, threads > 0 ? threads : omp_get_max_threads()});
}

}  // namespace talweg::cpu
