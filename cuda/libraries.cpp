#include "cuda/libraries.hpp"

#include <dlfcn.h>

namespace talweg::gpu {

// The loader searches this module's own run path.
void* find_function(const std::string& library, const char* name) {
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  return handle == nullptr ? nullptr : dlsym(handle, name);
}

}  // namespace talweg::gpu
