#pragma once

#include "cpu/instruction_set.hpp"

namespace talweg::cpu {

/// What a computation may use.
struct Machine {
  InstructionSet set;
  int threads;
};

}  // namespace talweg::cpu
