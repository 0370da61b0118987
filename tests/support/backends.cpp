#include "tests/support/backends.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>

#include "core/dataset/backends.hpp"
#include "core/solve/fit.hpp"
#include "cpu/cpu_backend.hpp"
#include "tests/standin/control.hpp"
#include "tests/support/files.hpp"

namespace talweg::test {
namespace {

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): it only allocates.
const std::map<std::string, cpu::InstructionSet> kInstructionSets{
    {"cpu_baseline", cpu::InstructionSet::baseline},
    {"cpu_sse4", cpu::InstructionSet::sse4},
    {"cpu_avx2", cpu::InstructionSet::avx2},
    {"cpu_avx512", cpu::InstructionSet::avx512}};

std::shared_ptr<Backend> open_standin([[maybe_unused]] const std::string& name) {
#ifdef TALWEG_HAS_STANDIN
  standin::inject(standin::Fault::none);
  standin::set_order(name == "standin_forward"    ? standin::Order::forward
                     : name == "standin_backward" ? standin::Order::backward
                                                  : standin::Order::shuffled);
  // Told how many multiprocessors to use, it also keeps its launches very short.
  return open_module(build_folder() / "lib/libtalweg_standin.so", 0, 2,
                     name == "standin_backward" ? 2 : 0);
#else
  return nullptr;
#endif
}

}  // namespace

std::vector<std::string> every_backend() {
  return {"cpu_baseline",     "cpu_sse4",         "cpu_avx2", "cpu_avx512", "standin_forward",
          "standin_backward", "standin_shuffled", "gpu",      "gpu_small"};
}

std::vector<std::string> main_backends() { return {"cpu", "standin_shuffled", "gpu", "gpu_small"}; }

std::shared_ptr<Backend> open_backend(const std::string& name, std::string& reason) {
  if (name == "cpu") return open_cpu(2);
  if (name.starts_with("standin")) {
    reason = "the stand-in needs the CUDA Toolkit's headers";
    return open_standin(name);
  }
  if (name.starts_with("gpu")) {
    try {
      return open_cuda(0, 2, name == "gpu_small" ? 2 : 0);
    } catch (const BackendError& error) {
      reason = error.what();
      return nullptr;
    }
  }
  const cpu::InstructionSet set = kInstructionSets.at(name);
  reason = "this processor lacks the instruction set";
  return std::ranges::count(cpu::supported_instruction_sets(), set) > 0 ? cpu::make_backend(2, set)
                                                                        : nullptr;
}

void OnBackend::SetUp() {
  std::string reason;
  backend_ = open_backend(GetParam(), reason);
  if (backend_) return;
  if (GetParam().starts_with("gpu") && std::getenv("TALWEG_REQUIRE_GPU") != nullptr)
    FAIL() << reason;
  GTEST_SKIP() << reason;
}

Executor OnBackend::executor() const {
  const auto set = kInstructionSets.find(GetParam());
  return {set == kInstructionSets.end() ? open_cpu(2) : cpu::make_backend(2, set->second),
          GetParam().starts_with("cpu") ? nullptr : backend_, OnFault::fail};
}

Fit OnBackend::fit_here(const Design& design, const FitOptions& options) const {
  Executor here = executor();
  return fit_on(here, design, options);
}

}  // namespace talweg::test
