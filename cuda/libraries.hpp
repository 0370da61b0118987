#pragma once

#include <string>

namespace talweg::gpu {

/// A function of a library that is loaded at first need, and never unloaded. Null if either is
/// missing.
void* find_function(const std::string& library, const char* name);

/// The same, with the type that its header gives it.
#define TALWEG_FIND_FUNCTION(library, name) \
  reinterpret_cast<decltype(&(name))>(find_function(library, #name))

}  // namespace talweg::gpu
