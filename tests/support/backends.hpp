#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <vector>

#include "core/dataset/executor.hpp"
#include "talweg/talweg.hpp"

namespace talweg::test {

/// Each instruction set, the stand-in in each thread order, and the real GPU. As "gpu_small", that
/// is taken to have two multiprocessors, so that small inputs reach the branches for large ones.
std::vector<std::string> every_backend();

/// The best instruction set, the stand-in and the real GPU.
std::vector<std::string> main_backends();

/// Null, with the reason, if it is not on this machine or in this build.
std::shared_ptr<Backend> open_backend(const std::string& name, std::string& reason);

/// Runs on the backend that its parameter names, or is reported as skipped. With
/// TALWEG_REQUIRE_GPU set, a missing GPU fails.
class OnBackend : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  /// With no falling back to the CPU.
  Executor executor() const;
  Fit fit_here(const Design& design, const FitOptions& options = {}) const;

  std::shared_ptr<Backend> backend_;
};

#define TALWEG_TEST_ON(Suite, backends)                            \
  INSTANTIATE_TEST_SUITE_P(On, Suite, testing::ValuesIn(backends), \
                           [](const auto& test) { return test.param; })

}  // namespace talweg::test
