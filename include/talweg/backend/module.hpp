#pragma once

#include "talweg/backend/backend.hpp"

namespace talweg {

/// What a backend module exports. Only the build id may be called before it has been checked.
inline constexpr const char* kModuleBuildIdSymbol = "talweg_module_build_id";
inline constexpr const char* kModuleCountSymbol = "talweg_module_count_devices";
inline constexpr const char* kModuleCreateSymbol = "talweg_module_create";
inline constexpr const char* kModuleJoinSymbol = "talweg_module_join";

class Ranks;

}  // namespace talweg

extern "C" {

[[gnu::visibility("default")]] const char* talweg_module_build_id();

/// This and the next throw BackendError, with the reason, if there is no such device.
[[gnu::visibility("default")]] int talweg_module_count_devices();

/// The caller owns the result, and starts its Accelerator.
/// `threads` are the host's. Unless `multiprocessors` is 0, work is divided as if the card had that
/// many, so that small tests reach the code for large problems.
[[gnu::visibility("default")]] talweg::Backend* talweg_module_create(int device, int threads,
                                                                     int multiprocessors);

/// The MPI module has this in their place.
[[gnu::visibility("default")]] talweg::Ranks* talweg_module_join();
}
