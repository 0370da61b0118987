#pragma once

#include "core/dataset/executor.hpp"

namespace talweg {

/// As `cholesky` in host_maths.hpp, for a matrix with a unit diagonal. The executor's GPU does it
/// if it can, and the CPU checks the factor.
bool cholesky_on_gpu(Executor& executor, std::vector<double>& matrix, Index size, int threads);

}  // namespace talweg
