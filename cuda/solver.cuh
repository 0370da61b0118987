#pragma once

#include "cuda/runtime.cuh"

struct cusolverDnContext;  // NOLINT(readability-identifier-naming): cuSOLVER's name.

namespace talweg::gpu {

/// A cuSOLVER handle. The library is as large again as the rest, and few jobs need it, so it is
/// loaded at first use.
class Solver {
 public:
  /// Overwrites the upper triangle of a column-major matrix with its Cholesky factor. Returns false
  /// if it is not positive definite. The library must be `installed`.
  bool cholesky(double* matrix, Index size);

  static bool installed();

 private:
  struct Destroy {
    void operator()(cusolverDnContext* handle) const;
  };
  std::unique_ptr<cusolverDnContext, Destroy> handle_;
};

}  // namespace talweg::gpu
