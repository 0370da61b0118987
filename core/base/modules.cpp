#include "core/base/modules.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include "talweg/backend/module.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

std::filesystem::path find_own_folder() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&find_own_folder), &library);
  return std::filesystem::absolute(library.dli_fname).parent_path();
}

// Found at load: the loader's name for this library may be relative, and a program can change
// its working directory later.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
const std::filesystem::path kOwnFolder = find_own_folder();

}  // namespace

std::filesystem::path module_file(std::string_view name) {
  return kOwnFolder / fmt::format("libtalweg_{}.so", name);
}

Module::Module(const std::filesystem::path& file, std::string_view libraries, bool global)
    : handle_(dlopen(file.c_str(), RTLD_NOW | (global ? RTLD_GLOBAL : RTLD_LOCAL))) {
  if (handle_ == nullptr)
    throw BackendError(
        fmt::format("the {} libraries could not be loaded ({})", libraries, dlerror()));
  const std::string_view build = find<decltype(talweg_module_build_id)>(kModuleBuildIdSymbol)();
  if (build != TALWEG_BUILD_ID) {
    throw BackendError(fmt::format("{} is from another build of talweg ({}, not {})", file.string(),
                                   build, TALWEG_BUILD_ID));
  }
}

void* Module::symbol(const char* name) const {
  void* found = dlsym(handle_, name);
  if (found == nullptr) throw BackendError(fmt::format("a module of talweg lacks {}", name));
  return found;
}

}  // namespace talweg
