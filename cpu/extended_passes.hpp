#pragma once

#include "cpu/kernels/tile.hpp"
#include "cpu/machine.hpp"
#include "talweg/backend/host.hpp"

namespace talweg::cpu {

/// HostBackend::audit, in double-double. `residuals` may be null.
Audit extended_audit(const Machine& machine, const RowSource& source, const DoubleDouble* weights,
                     double* residuals);

std::vector<DoubleDouble> extended_gram(const Machine& machine, const RowSource& source);

}  // namespace talweg::cpu
