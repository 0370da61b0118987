#pragma once

#include <memory>

#include "cpu/machine.hpp"
#include "talweg/backend/backend.hpp"

namespace talweg::cpu {

/// Borrows the rows.
std::unique_ptr<ResidentRows> load_rows(const Machine& machine, const RowBlock& rows,
                                        const Basis& basis, LossFunction loss);

std::unique_ptr<Resident> load_quadratic(const Machine& machine, const Quadratic& quadratic);

/// HostBackend::step.
void step_once(const Machine& machine, Run& run, const Sums& sums);

}  // namespace talweg::cpu
