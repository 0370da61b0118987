#include "core/dataset/gpu_cholesky.hpp"

#include <numeric>
#include <random>

#include "core/base/rounding.hpp"
#include "talweg/backend/accelerator.hpp"
#include "talweg/backend/host_maths.hpp"

namespace talweg {
namespace {

/// Whether RᵀR v = A v, for a random v. Only their upper triangles are read.
bool factor_holds(const std::vector<double>& factor, const std::vector<double>& matrix,
                  Index size) {
  if (factor.size() != matrix.size()) return false;
  std::mt19937_64 random(size);
  std::vector<double> probe(size);
  for (double& entry : probe) entry = std::uniform_real_distribution(-1.0, 1.0)(random);
  std::vector<double> halfway(size);
  std::vector<double> product(size);
  for (Index j = 0; j < size; ++j) {
    add_scaled(halfway.data(), probe[j], &factor[j * size], j + 1);
    add_scaled(product.data(), probe[j], &matrix[j * size], j);
    product[j] +=
        std::transform_reduce(probe.begin(), probe.begin() + j + 1, &matrix[j * size], 0.0);
  }
  // R's columns have unit length, so no entry of either product is above `size`.
  const auto count = static_cast<double>(size);
  const double tolerance = kEpsilon * count * (16 + std::sqrt(count));
  for (Index j = 0; j < size; ++j) {
    const double found =
        std::transform_reduce(halfway.begin(), halfway.begin() + j + 1, &factor[j * size], 0.0);
    if (!(std::abs(found - product[j]) <= tolerance)) return false;
  }
  return true;
}

}  // namespace

bool cholesky_on_gpu(Executor& executor, std::vector<double>& matrix, Index size, int threads) {
  return executor.run([&] {
    std::optional<std::vector<double>> factor;
    if (!executor.on_cpu()) factor = executor.backend().accelerator()->cholesky(matrix, size);
    if (!factor) return cholesky(matrix, size, threads);
    // To be told wrongly that there is none would only raise the precision.
    if (factor->empty()) return false;
    if (executor.checks_answers() && !factor_holds(*factor, matrix, size))
      throw Rejection("a Cholesky factor");
    matrix = std::move(*factor);
    return true;
  });
}

}  // namespace talweg
