// The one file in core that knows which backends exist.
#include "core/dataset/backends.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <string_view>

#include "core/base/threads.hpp"
#include "cpu/cpu_backend.hpp"
#include "talweg/backend/module.hpp"
#include "talweg/devices.hpp"
#include "talweg/error.hpp"
#include "talweg/ranks.hpp"

namespace talweg {
namespace {

std::filesystem::path find_library_folder() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&find_library_folder), &library);
  return std::filesystem::absolute(library.dli_fname).parent_path();
}

// Found at load: the loader's name for this library may be relative, and a program can change
// its working directory later.
const std::filesystem::path kLibraryFolder = find_library_folder();

template <class Function>
Function* find_symbol(void* module, const char* name) {
  void* symbol = dlsym(module, name);
  if (symbol == nullptr) throw BackendError(fmt::format("a module of talweg lacks {}", name));
  return reinterpret_cast<Function*>(symbol);
}

/// Never unloaded: neither the CUDA runtime nor MPI survives that.
void* load_module(const std::filesystem::path& file, int scope, std::string_view libraries) {
  void* module = dlopen(file.c_str(), RTLD_NOW | scope);
  if (module == nullptr)
    throw BackendError(
        fmt::format("the {} libraries could not be loaded ({})", libraries, dlerror()));
  const std::string_view build =
      find_symbol<decltype(talweg_module_build_id)>(module, kModuleBuildIdSymbol)();
  if (build != TALWEG_BUILD_ID) {
    throw BackendError(fmt::format("{} is from another build of talweg ({}, not {})", file.string(),
                                   build, TALWEG_BUILD_ID));
  }
  return module;
}

}  // namespace

std::unique_ptr<Backend> open_cpu(int threads) { return cpu::make_backend(threads); }

std::unique_ptr<Backend> open_module(const std::filesystem::path& file, int device, int threads,
                                     int multiprocessors) {
  void* module = load_module(file, RTLD_LOCAL, "CUDA");
  return std::unique_ptr<Backend>(find_symbol<decltype(talweg_module_create)>(
      module, kModuleCreateSymbol)(device, thread_count(threads), multiprocessors));
}

std::unique_ptr<Backend> open_cuda(int device, int threads, int multiprocessors) {
  const std::filesystem::path file = kLibraryFolder / "libtalweg_cuda.so";
  if (!std::filesystem::exists(file)) {
    throw BackendError("this build has no CUDA module (build it where nvcc is on the PATH)");
  }
  return open_module(file, device, threads, multiprocessors);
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
  const std::filesystem::path file = kLibraryFolder / "libtalweg_mpi.so";
  if (!std::filesystem::exists(file))
    throw BackendError("this build has no MPI module (build it where Open MPI is installed)");
  // Open MPI's own plug-ins need its symbols.
  void* module = load_module(file, RTLD_GLOBAL, "MPI");
  return std::shared_ptr<Ranks>(
      find_symbol<decltype(talweg_module_join)>(module, kModuleJoinSymbol)());
}

}  // namespace talweg
