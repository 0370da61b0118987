#include "core/dataset/executor.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/dataset/backends.hpp"

namespace talweg {
namespace {

/// Loading the libraries and making a context.
constexpr double kCudaStartSeconds = 0.5;

}  // namespace

double estimated_seconds(const Workload& work, const Throughput& rates) {
  // Work this small stays on one core, or in one block of GPU threads.
  constexpr double kSmallEntries = 65536;
  constexpr double kSerialMultiplyAdds = 1.6e10;
  const auto steps = [&](double count, double entries, double multiply_adds, double bytes) {
    const double together = work.runs * multiply_adds / rates.multiply_adds;
    if (entries <= kSmallEntries) {
      return count * std::max(rates.step_seconds + multiply_adds / kSerialMultiplyAdds, together);
    }
    return count *
           (rates.launch_seconds + std::max(together, work.runs * bytes / rates.memory_bytes));
  };
  const double entries = work.rows * work.terms;
  const double square = work.terms * work.terms;
  const double upload = rates.upload_bytes > 0 ? work.stored_bytes / rates.upload_bytes : 0;
  const double gram = std::max(entries * std::min(work.rows, work.terms) / 2 / rates.multiply_adds,
                               work.stored_bytes / rates.memory_bytes);
  return upload + work.grams * gram +
         steps(work.row_steps, entries, 4 * entries, work.stored_bytes) +
         steps(work.gram_steps, square, square, sizeof(double) * square);
}

Executor::Executor(const FitOptions& options, const Workload& work)
    : host_(open_cpu(options.threads)), on_notice_(options.on_notice) {
  if (options.backend == BackendChoice::automatic) {
    choose(options, work);
  } else if (options.backend == BackendChoice::cuda) {
    try {
      chosen_ = open_cuda(options.device);
    } catch (const BackendError& error) {
      throw BackendError(fmt::format("CUDA is unavailable: {}", error.what()));
    }
  }
}

Executor::Executor(std::unique_ptr<HostBackend> host, std::shared_ptr<Backend> chosen,
                   bool may_fall_back)
    : host_(std::move(host)), chosen_(std::move(chosen)), may_fall_back_(may_fall_back) {}

void Executor::choose(const FitOptions& options, const Workload& work) {
  // Faster than any card, so that CUDA is started only where some card could win.
  constexpr Throughput kBestCard{5e13, 1e13, 6e10, 5e-8, 5e-6};
  may_fall_back_ = true;
  if (work.sparse && work.gram_steps == 0) {
    reason_ = "only the CPU skips the zeros of many levels";
    return;
  }
  const double on_cpu = estimated_seconds(work, host_->throughput());
  if (on_cpu <= kCudaStartSeconds) {
    reason_ = "too small for a GPU";
    return;
  }
  if (on_cpu <= kCudaStartSeconds + estimated_seconds(work, kBestCard)) {
    reason_ = "no GPU would finish this sooner";
    return;
  }
  try {
    chosen_ = open_cuda(options.device);
  } catch (const BackendError& error) {
    reason_ = fmt::format("CUDA is unavailable: {}", error.what());
    return;
  }
  const double on_gpu = estimated_seconds(work, chosen_->throughput());
  reason_ = fmt::format("estimated {:.2g} s on the CPU, {:.2g} s on {}", on_cpu, on_gpu,
                        chosen_->device());
  if (on_gpu >= on_cpu) chosen_.reset();
}

void Executor::abandon_backend(const std::string& fault) {
  const std::string failure = fmt::format("the {} backend failed: {}", backend().name(), fault);
  if (!may_fall_back_ || !chosen_) throw BackendError(failure);
  failed_ = std::move(chosen_);
  reason_ = "the GPU failed";
  warnings_.push_back(failure + "; the CPU took over");
  if (on_notice_) on_notice_(warnings_.back());
}

}  // namespace talweg
