#pragma once

#include <filesystem>
#include <memory>

#include "talweg/backend/backend.hpp"

// Each of these but the first throws BackendError, with the reason, if CUDA is unavailable.
namespace talweg {

std::unique_ptr<Backend> open_cpu(int threads);

/// Loads the CUDA module that lies beside this library, and starts the card.
std::unique_ptr<Backend> open_cuda(int device, int threads = 0, int multiprocessors = 0);

/// The same with any backend module, as module.hpp describes.
std::unique_ptr<Backend> open_module(const std::filesystem::path& file, int device, int threads = 0,
                                     int multiprocessors = 0);

/// A CUDA backend that may not have been started. Making its handles takes longer than many a fit,
/// so it is kept for the next caller.
std::shared_ptr<Backend> borrow_cuda(int device, int threads = 0);

/// As FitOptions::local_rank describes.
int card_for_rank(int device, int local_rank);

/// For tests: puts another module in the place of CUDA's.
void use_cuda_module(const std::filesystem::path& file);

}  // namespace talweg
