#pragma once

#include <filesystem>
#include <memory>

#include "talweg/backend/backend.hpp"

namespace talweg {

std::unique_ptr<Backend> open_cpu(int threads);

/// Loads the CUDA module that lies beside this library. Throws BackendError with the reason.
std::unique_ptr<Backend> open_cuda(int device, int threads = 0, int multiprocessors = 0);

/// Loads a backend module, as module.hpp describes. Throws BackendError with the reason.
std::unique_ptr<Backend> open_module(const std::filesystem::path& file, int device, int threads = 0,
                                     int multiprocessors = 0);

}  // namespace talweg
