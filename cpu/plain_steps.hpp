#pragma once

#include "cpu/passes.hpp"
#include "talweg/backend/backend.hpp"

namespace talweg::cpu {

/// As ResidentRows::advance. Returns how many passes it made.
Index advance_over_rows(const Machine& machine, Passes& passes, Run& run, Index steps);

std::unique_ptr<ResidentQuadratic> load_quadratic(const Machine& machine,
                                                  const Quadratic& quadratic);

}  // namespace talweg::cpu
