#pragma once

#include <cublas_v2.h>

#include "cuda/runtime.cuh"

namespace talweg::gpu {

/// A cuBLAS handle, made at first use. Matrices are column-major, with no padding.
class Blas {
 public:
  /// product = matrix × vectors, for a square matrix.
  void multiply(const double* matrix, Index size, const double* vectors, Index count,
                double* product) {
    verify(cublasDgemm_64(handle(), CUBLAS_OP_N, CUBLAS_OP_N, size, count, size, &kOne, matrix,
                          size, vectors, size, &kZero, product, size));
  }

  /// Cuts `vectors`, each of `size` entries, into `slices` slices of `height` vectors, and adds
  /// slice × sliceᵀ to the upper triangle of each slice's own Gram matrix.
  void add_grams(const double* vectors, Index height, Index slices, Index size, double* grams) {
    if (slices == 1) {
      verify(cublasDsyrk_64(handle(), CUBLAS_FILL_MODE_UPPER, CUBLAS_OP_N, size, height, &kOne,
                            vectors, size, &kOne, grams, size));
      return;
    }
    verify(cublasDgemmStridedBatched_64(handle(), CUBLAS_OP_N, CUBLAS_OP_T, size, size, height,
                                        &kOne, vectors, size, height * size, vectors, size,
                                        height * size, &kOne, grams, size, size * size, slices));
  }

 private:
  static constexpr double kOne = 1;
  static constexpr double kZero = 0;

  static void verify(cublasStatus_t status) {
    if (status != CUBLAS_STATUS_SUCCESS)
      throw BackendError(std::string("cuBLAS: ") + cublasGetStatusString(status));
  }

  cublasHandle_t handle() {
    if (!handle_) {
      cublasHandle_t created = nullptr;
      verify(cublasCreate(&created));
      handle_.reset(created);
    }
    return handle_.get();
  }

  struct Destroy {
    void operator()(cublasHandle_t handle) const { cublasDestroy(handle); }
  };
  std::unique_ptr<cublasContext, Destroy> handle_;
};

}  // namespace talweg::gpu
