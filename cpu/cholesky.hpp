#pragma once

#include "cpu/machine.hpp"
#include "talweg/matrix_view.hpp"

namespace talweg::cpu {

/// HostBackend::cholesky.
bool cholesky(const Machine& machine, double* matrix, Index size, Precision precision);

}  // namespace talweg::cpu
