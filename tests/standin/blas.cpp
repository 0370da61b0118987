// The cuBLAS calls that the backend makes, with their documented argument rules.
#include <cublas_v2.h>

#include <Eigen/Core>
#include <algorithm>

#include "tests/standin/device.hpp"

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
struct cublasContext {};

namespace {

using Lock = std::lock_guard<std::recursive_mutex>;
using standin::Fault;

struct Operand {
  const double* data;
  std::int64_t rows;  ///< After the operation, as is `columns`.
  std::int64_t columns;
  std::int64_t stride;
  cublasOperation_t operation = CUBLAS_OP_N;

  std::int64_t stored_rows() const { return operation == CUBLAS_OP_N ? rows : columns; }
  std::int64_t stored_columns() const { return operation == CUBLAS_OP_N ? columns : rows; }

  bool valid() const {
    return rows > 0 && columns > 0 && stride >= stored_rows() &&
           standin::in_device_memory(
               data, sizeof(double) * (stride * (stored_columns() - 1) + stored_rows()));
  }

  Eigen::MatrixXd matrix() const {
    const Eigen::Map<const Eigen::MatrixXd, 0, Eigen::OuterStride<>> stored(
        data, stored_rows(), stored_columns(), stride);
    return operation == CUBLAS_OP_N ? Eigen::MatrixXd(stored) : Eigen::MatrixXd(stored.transpose());
  }
};

/// c = alpha × a × b + beta × c, in one triangle of c or all of it.
cublasStatus_t product(const double* alpha, const Operand& a, const Operand& b, const double* beta,
                       double* c, std::int64_t stride, cublasFillMode_t part) {
  const Lock lock(standin::device_mutex());
  if (standin::sticky_error() != cudaSuccess) return CUBLAS_STATUS_EXECUTION_FAILED;
  const bool scalars_on_host =
      !standin::in_device_memory(alpha, 1) && !standin::in_device_memory(beta, 1);
  if (!scalars_on_host || !a.valid() || !b.valid() ||
      !Operand{c, a.rows, b.columns, stride}.valid()) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  Eigen::MatrixXd result = *alpha * a.matrix() * b.matrix();
  if (a.data == b.data && standin::strikes(Fault::wrong_gram)) result /= 10;
  if (a.data == b.data && standin::strikes(Fault::wrong_entry))
    result(a.rows - 1, a.rows - 1) *= 1 + 1e-6;
  for (std::int64_t j = 0; j < b.columns; ++j) {
    for (std::int64_t i = 0; i < a.rows; ++i) {
      if ((part == CUBLAS_FILL_MODE_UPPER && i > j) || (part == CUBLAS_FILL_MODE_LOWER && i < j))
        continue;
      c[j * stride + i] = result(i, j) + (*beta == 0 ? 0 : *beta * c[j * stride + i]);
    }
  }
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  const Lock lock(standin::device_mutex());
  if (standin::strikes(Fault::out_of_memory)) return CUBLAS_STATUS_ALLOC_FAILED;
  *handle = new cublasContext;
  standin::count_resource(1);
  standin::count_handle();
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  const Lock lock(standin::device_mutex());
  delete handle;
  standin::count_resource(-1);
  return CUBLAS_STATUS_SUCCESS;
}

const char* cublasGetStatusString(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_ALLOC_FAILED) return "out of memory";
  return status == CUBLAS_STATUS_INVALID_VALUE ? "an argument is invalid"
                                               : "the device is unavailable";
}

cublasStatus_t cublasDgemmStridedBatched_64(cublasHandle_t, cublasOperation_t op_a,
                                            cublasOperation_t op_b, int64_t m, int64_t n, int64_t k,
                                            const double* alpha, const double* a, int64_t lda,
                                            long long step_a, const double* b, int64_t ldb,
                                            long long step_b, const double* beta, double* c,
                                            int64_t ldc, long long step_c, int64_t count) {
  if (count > 1 && step_c < ldc * n)
    return CUBLAS_STATUS_INVALID_VALUE;  // Results must not overlap.
  for (int64_t i = 0; i < count; ++i) {
    const cublasStatus_t status =
        product(alpha, {a + i * step_a, m, k, lda, op_a}, {b + i * step_b, k, n, ldb, op_b}, beta,
                c + i * step_c, ldc, CUBLAS_FILL_MODE_FULL);
    if (status != CUBLAS_STATUS_SUCCESS) return status;
  }
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDgemm_64(cublasHandle_t, cublasOperation_t op_a, cublasOperation_t op_b,
                              int64_t m, int64_t n, int64_t k, const double* alpha, const double* a,
                              int64_t lda, const double* b, int64_t ldb, const double* beta,
                              double* c, int64_t ldc) {
  return product(alpha, {a, m, k, lda, op_a}, {b, k, n, ldb, op_b}, beta, c, ldc,
                 CUBLAS_FILL_MODE_FULL);
}

cublasStatus_t cublasDsyrk_64(cublasHandle_t, cublasFillMode_t part, cublasOperation_t operation,
                              int64_t n, int64_t k, const double* alpha, const double* a,
                              int64_t lda, const double* beta, double* c, int64_t ldc) {
  const cublasOperation_t other = operation == CUBLAS_OP_N ? CUBLAS_OP_T : CUBLAS_OP_N;
  return product(alpha, {a, n, k, lda, operation}, {a, k, n, lda, other}, beta, c, ldc, part);
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
