#pragma once

#include <cublas_v2.h>

#include "cuda/runtime.cuh"

namespace talweg::gpu {

/// A column-major matrix on the card, as a factor of a product.
template <class T>
struct Operand {
  const T* values;
  Index stride;
  bool transposed = false;

  cublasOperation_t operation() const { return transposed ? CUBLAS_OP_T : CUBLAS_OP_N; }
};

/// A cuBLAS handle, made at first use. T is double or float. Its default mode leaves float32 all
/// its digits.
class Blas {
 public:
  /// result = left × right, or += if it `adds`. The result is `rows` × `columns`, with no padding.
  template <class T>
  void multiply(Operand<T> left, Operand<T> right, Index rows, Index columns, Index depth,
                T* result, bool adds = false) {
    const T one = 1;
    const T kept = adds ? 1 : 0;
    verify(by_type<T>(cublasDgemm_64, cublasSgemm_64)(
        handle(), left.operation(), right.operation(), rows, columns, depth, &one, left.values,
        left.stride, right.values, right.stride, &kept, result, rows));
  }

  /// Cuts `vectors`, each of `size` entries and `stride` apart, into `slices` slices of `height`
  /// vectors, and adds slice × sliceᵀ to the upper triangle of each slice's own Gram matrix.
  template <class T>
  void add_grams(const T* vectors, Index stride, Index height, Index slices, Index size, T* grams) {
    const T one = 1;
    if (slices == 1) {
      return verify(by_type<T>(cublasDsyrk_64, cublasSsyrk_64)(handle(), CUBLAS_FILL_MODE_UPPER,
                                                               CUBLAS_OP_N, size, height, &one,
                                                               vectors, stride, &one, grams, size));
    }
    verify(by_type<T>(cublasDgemmStridedBatched_64, cublasSgemmStridedBatched_64)(
        handle(), CUBLAS_OP_N, CUBLAS_OP_T, size, size, height, &one, vectors, stride,
        height * stride, vectors, stride, height * stride, &one, grams, size, size * size, slices));
  }

 private:
  template <class T, class ForDouble, class ForFloat>
  static auto by_type([[maybe_unused]] ForDouble for_double, [[maybe_unused]] ForFloat for_float) {
    if constexpr (std::is_same_v<T, double>) {
      return for_double;
    } else {
      return for_float;
    }
  }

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
