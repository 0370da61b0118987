// The cuBLAS and cuSOLVER calls that the backend makes, with their documented argument rules.
#include <cublas_v2.h>
#include <cusolverDn.h>

#include <Eigen/Cholesky>
#include <algorithm>
#include <bit>

#include "tests/standin/device.hpp"
#include "tests/standin/prelude.hpp"

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
struct cublasContext {
  int card = standin::enter_card();
};
struct cusolverDnContext : cublasContext {};

namespace {

using standin::device;
using standin::Fault;
using standin::Lock;

template <class T>
struct Operand {
  using Matrix = Eigen::MatrixX<T>;

  const T* data;
  std::int64_t rows;  ///< After the operation, as is `columns`.
  std::int64_t columns;
  std::int64_t stride;
  cublasOperation_t operation = CUBLAS_OP_N;

  std::int64_t stored_rows() const { return operation == CUBLAS_OP_N ? rows : columns; }
  std::int64_t stored_columns() const { return operation == CUBLAS_OP_N ? columns : rows; }

  bool valid() const {
    return rows > 0 && columns > 0 && stride >= stored_rows() &&
           standin::in_device_memory(data,
                                     sizeof(T) * (stride * (stored_columns() - 1) + stored_rows()));
  }

  Matrix matrix() const {
    Matrix stored =
        Matrix::Map(data, stored_rows(), stored_columns(), Eigen::OuterStride<>(stride));
    if constexpr (std::is_same_v<T, float>) {
      const unsigned kept = device.fault == Fault::tensor_float ? ~0U << 13U : ~0U;
      for (float& entry : stored.reshaped())
        entry = std::bit_cast<float>(std::bit_cast<unsigned>(entry) & kept);
    }
    return operation == CUBLAS_OP_N ? stored : Matrix(stored.transpose());
  }
};

/// c = alpha × a × b + beta × c, in one triangle of c or all of it.
template <class T>
cublasStatus_t product(cublasHandle_t handle, const T* alpha, const Operand<T>& a,
                       const Operand<T>& b, const T* beta, T* c, std::int64_t stride,
                       cublasFillMode_t part = CUBLAS_FILL_MODE_FULL) {
  const Lock lock;
  if (standin::sticky_error() != cudaSuccess || handle->card != standin::enter_card())
    return CUBLAS_STATUS_EXECUTION_FAILED;
  const bool scalars_on_host =
      !standin::in_device_memory(alpha, 1) && !standin::in_device_memory(beta, 1);
  if (!scalars_on_host || !a.valid() || !b.valid() ||
      !Operand<T>{c, a.rows, b.columns, stride}.valid()) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  ++device.products_since_upload;
  ++(std::is_same_v<T, float> ? device.counts.float32_products : device.counts.float64_products);
  const standin::OpenMemory open;
  Eigen::MatrixX<T> result = *alpha * a.matrix() * b.matrix();
  if (a.data == b.data && standin::strikes(Fault::wrong_gram)) result /= 10;
  if (a.data == b.data && std::is_same_v<T, double> && standin::strikes(Fault::wrong_entry))
    result(a.rows - 1, a.rows - 1) *= static_cast<T>(1 + 1e-6);
  for (std::int64_t j = 0; j < b.columns; ++j) {
    for (std::int64_t i = 0; i < a.rows; ++i) {
      if ((part == CUBLAS_FILL_MODE_UPPER && i > j) || (part == CUBLAS_FILL_MODE_LOWER && i < j))
        continue;
      c[j * stride + i] = result(i, j) + (*beta == 0 ? 0 : *beta * c[j * stride + i]);
    }
  }
  return CUBLAS_STATUS_SUCCESS;
}

template <class Handle>
bool create(Handle** handle) {
  const Lock lock;
  if (standin::strikes(Fault::out_of_memory)) return false;
  *handle = new Handle;
  ++device.resources;
  ++device.counts.handles;
  return true;
}

template <class Handle>
void destroy(Handle* handle) {
  const Lock lock;
  standin::enter_card();
  delete handle;
  --device.resources;
}

}  // namespace

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  return create(handle) ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_ALLOC_FAILED;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  destroy(handle);
  return CUBLAS_STATUS_SUCCESS;
}

const char* cublasGetStatusString(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_ALLOC_FAILED) return "out of memory";
  return status == CUBLAS_STATUS_INVALID_VALUE ? "an argument is invalid"
                                               : "the device is unavailable";
}

// NOLINTBEGIN(bugprone-macro-parentheses): T is a type.
#define STANDIN_PRODUCTS(Letter, T)                                                                \
  cublasStatus_t cublas##Letter##gemmStridedBatched_64(                                            \
      cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int64_t m, int64_t n, \
      int64_t k, const T* alpha, const T* a, int64_t lda, long long step_a, const T* b,            \
      int64_t ldb, long long step_b, const T* beta, T* c, int64_t ldc, long long step_c,           \
      int64_t count) {                                                                             \
    const bool overlap = count > 1 && step_c < ldc * n;                                            \
    cublasStatus_t status = overlap ? CUBLAS_STATUS_INVALID_VALUE : CUBLAS_STATUS_SUCCESS;         \
    for (int64_t i = 0; i < count && status == CUBLAS_STATUS_SUCCESS; ++i) {                       \
      status = product<T>(handle, alpha, {a + i * step_a, m, k, lda, op_a},                        \
                          {b + i * step_b, k, n, ldb, op_b}, beta, c + i * step_c, ldc);           \
    }                                                                                              \
    return status;                                                                                 \
  }                                                                                                \
  cublasStatus_t cublas##Letter##gemm_v2_64(                                                       \
      cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int64_t m, int64_t n, \
      int64_t k, const T* alpha, const T* a, int64_t lda, const T* b, int64_t ldb, const T* beta,  \
      T* c, int64_t ldc) {                                                                         \
    return product<T>(handle, alpha, {a, m, k, lda, op_a}, {b, k, n, ldb, op_b}, beta, c, ldc);    \
  }                                                                                                \
  cublasStatus_t cublas##Letter##syrk_v2_64(                                                       \
      cublasHandle_t handle, cublasFillMode_t part, cublasOperation_t operation, int64_t n,        \
      int64_t k, const T* alpha, const T* a, int64_t lda, const T* beta, T* c, int64_t ldc) {      \
    const cublasOperation_t other = operation == CUBLAS_OP_N ? CUBLAS_OP_T : CUBLAS_OP_N;          \
    return product<T>(handle, alpha, {a, n, k, lda, operation}, {a, k, n, lda, other}, beta, c,    \
                      ldc, part);                                                                  \
  }
// NOLINTEND(bugprone-macro-parentheses)
STANDIN_PRODUCTS(D, double)
STANDIN_PRODUCTS(S, float)

cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t* handle) {
  return create(handle) ? CUSOLVER_STATUS_SUCCESS : CUSOLVER_STATUS_ALLOC_FAILED;
}

cusolverStatus_t cusolverDnDestroy(cusolverDnHandle_t handle) {
  destroy(handle);
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnDpotrf_bufferSize(cusolverDnHandle_t, cublasFillMode_t, int n, double*,
                                             int, int* entries) {
  *entries = n;
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnDpotrf(cusolverDnHandle_t handle, cublasFillMode_t part, int n,
                                  double* a, int lda, double* workspace, int entries, int* info) {
  const Lock lock;
  if (standin::sticky_error() != cudaSuccess || handle->card != standin::enter_card())
    return CUSOLVER_STATUS_EXECUTION_FAILED;
  if (part != CUBLAS_FILL_MODE_UPPER || !Operand<double>{a, n, n, lda}.valid() || entries < n ||
      !Operand<double>{workspace, entries, 1, entries}.valid() ||
      !standin::in_device_memory(info, sizeof *info)) {
    return CUSOLVER_STATUS_INVALID_VALUE;
  }
  ++device.counts.factorisations;
  const standin::OpenMemory open;
  auto stored = Eigen::MatrixXd::Map(a, n, n, Eigen::OuterStride<>(lda));
  const Eigen::LLT<Eigen::Ref<Eigen::MatrixXd>, Eigen::Upper> factor(stored);
  *info = factor.info() == Eigen::Success ? 0 : 1;
  if (standin::strikes(Fault::wrong_factor)) stored(n - 1, n - 1) *= 1 + 1e-6;
  return CUSOLVER_STATUS_SUCCESS;
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
