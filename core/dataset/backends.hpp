#pragma once

#include <filesystem>
#include <memory>

#include "talweg/backend/host.hpp"

namespace talweg {

std::unique_ptr<HostBackend> open_cpu(int threads);

/// Loads the CUDA module that lies beside this library. Throws BackendError with the reason.
std::unique_ptr<Backend> open_cuda(int device);

/// Loads a backend module. Throws BackendError with the reason.
std::unique_ptr<Backend> open_module(const std::filesystem::path& file, int device);

}  // namespace talweg
