#pragma once

#include "cpu/machine.hpp"
#include "talweg/backend/backend.hpp"

namespace talweg::cpu {

/// ResidentRows::kernel.
Sums row_kernel(const Machine& machine, const RowBlock& rows, const Basis& basis,
                const TermScaling& scaling, Arithmetic arithmetic);

}  // namespace talweg::cpu
