// The one file in core that knows which backends exist.
#include "core/dataset/backends.hpp"

#include <map>
#include <mutex>

#include "core/base/modules.hpp"
#include "core/base/threads.hpp"
#include "cpu/cpu_backend.hpp"
#include "talweg/backend/accelerator.hpp"
#include "talweg/backend/module.hpp"
#include "talweg/devices.hpp"
#include "talweg/error.hpp"
#include "talweg/ranks.hpp"

namespace talweg {
namespace {

struct CudaBackends {
  std::mutex mutex;
  std::filesystem::path file = module_file("cuda");
  /// By card and count of threads.
  std::multimap<std::pair<int, int>, std::unique_ptr<Backend>> idle;
};

/// Never destroyed, since the CUDA runtime may have ended first.
CudaBackends& cuda_backends() {
  static auto* const all = new CudaBackends;
  return *all;
}

Module cuda_module(const std::filesystem::path& file) {
  if (!std::filesystem::exists(file))
    throw BackendError("this build has no CUDA module (build it where nvcc is on the PATH)");
  return {file, "CUDA"};
}

std::unique_ptr<Backend> create_backend(const std::filesystem::path& file, int device, int threads,
                                        int multiprocessors) {
  return std::unique_ptr<Backend>(cuda_module(file).find<decltype(talweg_module_create)>(
      kModuleCreateSymbol)(device, thread_count(threads), multiprocessors));
}

}  // namespace

std::unique_ptr<Backend> open_cpu(int threads) { return cpu::make_backend(thread_count(threads)); }

std::unique_ptr<Backend> open_module(const std::filesystem::path& file, int device, int threads,
                                     int multiprocessors) {
  std::unique_ptr<Backend> backend = create_backend(file, device, threads, multiprocessors);
  backend->accelerator()->start();
  return backend;
}

std::unique_ptr<Backend> open_cuda(int device, int threads, int multiprocessors) {
  return open_module(cuda_backends().file, device, threads, multiprocessors);
}

std::shared_ptr<Backend> borrow_cuda(int device, int threads) {
  CudaBackends& all = cuda_backends();
  const std::pair key(device, thread_count(threads));
  const std::scoped_lock lock(all.mutex);
  auto idle = all.idle.extract(key);
  std::unique_ptr<Backend> backend =
      idle ? std::move(idle.mapped()) : create_backend(all.file, device, threads, 0);
  return {backend.release(), [&all, key](Backend* done) {
            done->accelerator()->rest();
            const std::scoped_lock again(all.mutex);
            all.idle.emplace(key, done);
          }};
}

int card_for_rank(int device, int local_rank) {
  if (local_rank == 0) return device;
  const int count = cuda_module(cuda_backends().file)
                        .find<decltype(talweg_module_count_devices)>(kModuleCountSymbol)();
  return device < count ? (device + local_rank) % count : device;
}

void use_cuda_module(const std::filesystem::path& file) {
  cuda_backends().idle.clear();
  cuda_backends().file = file;
}

std::vector<BackendStatus> devices(int cuda_device) {
  std::vector<BackendStatus> found{{"cpu", true, open_cpu(0)->device(), ""}};
  try {
    found.push_back({"cuda", true, open_cuda(cuda_device)->device(), ""});
  } catch (const BackendError& error) {
    found.push_back({"cuda", false, "", error.what()});
  }
  return found;
}

std::string version() { return TALWEG_VERSION; }

std::shared_ptr<Ranks> join_mpi() {
  const std::filesystem::path file = module_file("mpi");
  if (!std::filesystem::exists(file))
    throw BackendError("this build has no MPI module (build it where Open MPI is installed)");
  // Open MPI's own plug-ins need its symbols.
  return std::shared_ptr<Ranks>(
      Module(file, "MPI", true).find<decltype(talweg_module_join)>(kModuleJoinSymbol)());
}

}  // namespace talweg
