#pragma once

#include <functional>

#include "talweg/backend/backend.hpp"
#include "talweg/error.hpp"
#include "talweg/fit.hpp"

namespace talweg {

/// The CPU's check did not bear out what a GPU gave.
class Rejection : public BackendError {
 public:
  explicit Rejection(const std::string& quantity)
      : BackendError("the CPU's check rejected its answer, in " + quantity) {}
};

/// What becomes of a GPU's faults.
enum class OnFault {
  fall_back,
  fail,
  /// As `fail`, but its answers are not checked, so that `compare` can show what is wrong in them.
  expose,
};

/// One command's backend, and the CPU that checks it and takes over if it fails.
class Executor {
 public:
  /// Uses `gpu`, or the CPU if it is null.
  Executor(std::shared_ptr<Backend> cpu, std::shared_ptr<Backend> gpu, OnFault on_fault,
           std::string reason = "asked for",
           std::function<void(const std::string&)> on_notice = {});

  Backend& cpu() const { return *cpu_; }
  Backend& backend() const { return on_cpu() ? *cpu_ : *gpu_; }
  bool on_cpu() const { return !gpu_ || abandoned_; }
  bool checks_answers() const { return !on_cpu() && on_fault_ != OnFault::expose; }

  /// Calls work(), and again on the CPU if the GPU fails in it. Each rank does so by itself.
  template <class Work>
  auto run(Work work) {
    try {
      return work();
    } catch (const BackendError& fault) {
      abandon_gpu(fault);
      return work();
    }
  }

  /// Calls work(), and again on the CPU if its answer is rejected. All ranks do so together.
  template <class Work>
  auto run_command(Work work) {
    try {
      return work();
    } catch (const Rejection& rejection) {
      if (!on_cpu() || on_fault_ != OnFault::fall_back) abandon_gpu(rejection);
      return work();
    }
  }

  void count_passes(const Backend& backend, double passes) {
    (&backend == cpu_.get() ? passes_.cpu : passes_.cuda) += passes;
  }

  const PassCounts& passes() const { return passes_; }

  /// Says where the work ran, why, and what it cost.
  void describe(Fit& fit) const;

 private:
  /// Moves to the CPU, or throws BackendError if that is not allowed.
  void abandon_gpu(const BackendError& fault);

  std::shared_ptr<Backend> cpu_;
  std::shared_ptr<Backend> gpu_;  ///< Kept after a fault, for the sake of what is loaded on it.
  OnFault on_fault_;
  bool abandoned_ = false;
  std::string reason_;
  std::string warning_;
  std::function<void(const std::string&)> on_notice_;
  PassCounts passes_;
  Index uploaded_before_;
};

}  // namespace talweg
