#include "cuda/solver.cuh"

#include <cusolverDn.h>

#include "cuda/libraries.hpp"

namespace talweg::gpu {
namespace {

#define TALWEG_CUSOLVER(name) \
  TALWEG_FIND_FUNCTION("libcusolver.so." + std::to_string(CUSOLVER_VER_MAJOR), name)

void verify(cusolverStatus_t status) {
  if (status == CUSOLVER_STATUS_ALLOC_FAILED) throw BackendError("cuSOLVER: out of memory");
  if (status != CUSOLVER_STATUS_SUCCESS)
    throw BackendError("cuSOLVER: error " + std::to_string(status));
}

}  // namespace

bool Solver::installed() { return TALWEG_CUSOLVER(cusolverDnCreate) != nullptr; }

void Solver::Destroy::operator()(cusolverDnHandle_t handle) const {
  TALWEG_CUSOLVER(cusolverDnDestroy)(handle);
}

bool Solver::cholesky(double* matrix, Index size) {
  if (!handle_) {
    cusolverDnHandle_t created = nullptr;
    verify(TALWEG_CUSOLVER(cusolverDnCreate)(&created));
    handle_.reset(created);
  }
  const auto side = static_cast<int>(size);
  int entries = 0;
  verify(TALWEG_CUSOLVER(cusolverDnDpotrf_bufferSize)(handle_.get(), CUBLAS_FILL_MODE_UPPER, side,
                                                      matrix, side, &entries));
  DeviceBuffer workspace;
  DeviceBuffer outcome;
  int* failed_minor = outcome.hold<int>(1);
  verify(TALWEG_CUSOLVER(cusolverDnDpotrf)(handle_.get(), CUBLAS_FILL_MODE_UPPER, side, matrix,
                                           side, workspace.hold<double>(std::max(entries, 1)),
                                           entries, failed_minor));
  return download(failed_minor, 1).front() == 0;
}

}  // namespace talweg::gpu
