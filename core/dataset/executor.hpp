#pragma once

#include <memory>
#include <string>
#include <vector>

#include "talweg/backend/host.hpp"
#include "talweg/error.hpp"
#include "talweg/options.hpp"

namespace talweg {

/// What a backend would be asked to do.
struct Workload {
  double stored_bytes = 0;  ///< Of the rows.
  double rows = 0;
  double terms = 0;
  double grams = 0;       ///< Gram matrices.
  double row_steps = 0;   ///< Passes over the rows, for each run.
  double gram_steps = 0;  ///< Steps from a Gram matrix, for each run.
  double runs = 1;
  bool sparse = false;
};

double estimated_seconds(const Workload& work, const Throughput& rates);

/// The backend that does the work, and the CPU that checks it and takes over if it fails.
class Executor {
 public:
  /// Follows `options.backend`. Throws BackendError if CUDA is asked for and unavailable.
  Executor(const FitOptions& options, const Workload& work);

  /// Uses `chosen`, or the CPU if it is null. A fault in it is an error unless `may_fall_back`.
  Executor(std::unique_ptr<HostBackend> host, std::shared_ptr<Backend> chosen, bool may_fall_back);

  HostBackend& host() const { return *host_; }
  Backend& backend() const { return chosen_ ? *chosen_ : *host_; }
  bool on_host() const { return !chosen_; }
  const std::string& reason() const { return reason_; }
  const std::vector<std::string>& warnings() const { return warnings_; }

  /// Calls work(backend), and again with the CPU if that backend fails and was not asked for.
  template <class Work>
  auto run(Work work) {
    try {
      return work(backend());
    } catch (const BackendError& fault) {
      abandon_backend(fault.what());
      return work(backend());
    }
  }

  /// Moves to the CPU, or throws BackendError if that is not allowed.
  void abandon_backend(const std::string& fault);

 private:
  void choose(const FitOptions& options, const Workload& work);

  std::unique_ptr<HostBackend> host_;
  std::shared_ptr<Backend> chosen_;
  std::shared_ptr<Backend> failed_;  ///< Kept for the sake of what is still loaded on it.
  bool may_fall_back_ = false;
  std::string reason_ = "asked for";
  std::vector<std::string> warnings_;
  std::function<void(const std::string&)> on_notice_;
};

}  // namespace talweg
