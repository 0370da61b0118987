#pragma once

#include "cpu/copied_rows.hpp"
#include "cpu/machine.hpp"
#include "talweg/backend/backend.hpp"

namespace talweg::cpu {

std::unique_ptr<ResidentRows> load_rows(const Machine& machine, Usage& usage, HeldRows rows);

}  // namespace talweg::cpu
