#pragma once

#include "cpu/instruction_set.hpp"

// Fixed loops over arrays of vectors must unroll, or the arrays leave the registers.
#define TALWEG_UNROLL _Pragma("GCC unroll 16")

#define TALWEG_INLINE_LAMBDA __attribute__((always_inline))

/// The address of `symbol` in the Highway target for an InstructionSet.
#define TALWEG_FOR_INSTRUCTION_SET(set, symbol)              \
  ((set) == InstructionSet::avx512 ? HWY_CHOOSE_AVX3(symbol) \
   : (set) == InstructionSet::avx2 ? HWY_CHOOSE_AVX2(symbol) \
   : (set) == InstructionSet::sse4 ? HWY_CHOOSE_SSE4(symbol) \
                                   : &HWY_STATIC_DISPATCH(symbol))
