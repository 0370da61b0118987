#pragma once

#include <string_view>
#include <vector>

namespace talweg::cpu {

enum class InstructionSet { baseline, sse4, avx2, avx512 };

/// Those that this processor runs, the best last, up to any that TALWEG_INSTRUCTION_SET names.
const std::vector<InstructionSet>& supported_instruction_sets();

std::string_view name_of(InstructionSet set);

}  // namespace talweg::cpu
