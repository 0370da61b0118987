#pragma once

#include "cpu/machine.hpp"
#include "talweg/matrix_view.hpp"

namespace talweg::cpu {

/// As in host_maths.hpp.
bool cholesky(const Machine& machine, double* matrix, Index size);

}  // namespace talweg::cpu
