#include "core/dataset/executor.hpp"

#include <fmt/format.h>

namespace talweg {

Executor::Executor(std::shared_ptr<Backend> cpu, std::shared_ptr<Backend> gpu, OnFault on_fault,
                   std::string reason, std::function<void(const std::string&)> on_notice)
    : cpu_(std::move(cpu)),
      gpu_(std::move(gpu)),
      on_fault_(on_fault),
      reason_(std::move(reason)),
      on_notice_(std::move(on_notice)),
      uploaded_before_(gpu_ ? gpu_->usage().bytes_uploaded : 0) {}

void Executor::abandon_gpu(const BackendError& fault) {
  const std::string failure =
      fmt::format("the {} backend failed: {}", backend().name(), fault.what());
  if (on_cpu() || on_fault_ != OnFault::fall_back) throw BackendError(failure);
  abandoned_ = true;
  reason_ = "the GPU failed";
  warning_ = failure + "; the CPU took over";
  if (on_notice_) on_notice_(warning_);
}

void Executor::describe(Fit& fit) const {
  fit.backend = backend().name();
  fit.backend_reason = reason_;
  fit.passes = passes_;
  fit.bytes_uploaded = gpu_ ? gpu_->usage().bytes_uploaded - uploaded_before_ : 0;
  if (!warning_.empty()) fit.warnings.push_back(warning_);
}

}  // namespace talweg
