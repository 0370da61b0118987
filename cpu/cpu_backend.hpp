#pragma once

#include <memory>

#include "cpu/instruction_set.hpp"
#include "talweg/backend/backend.hpp"

namespace talweg::cpu {

/// Zero threads means one for each processor that this process may use.
std::unique_ptr<Backend> make_backend(int threads,
                                      InstructionSet set = supported_instruction_sets().back());

}  // namespace talweg::cpu
