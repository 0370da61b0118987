#include "cpu/instruction_set.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>

#include "talweg/error.hpp"

namespace talweg::cpu {
namespace {

constexpr std::array<std::string_view, 4> kNames{"baseline", "SSE4", "AVX2", "AVX-512"};

// Highway can tell this too, but loading its 1.0 library costs 5 ms at every start.
std::vector<InstructionSet> detect() {
  std::vector<InstructionSet> sets{InstructionSet::baseline};
#ifdef __x86_64__
  if (!__builtin_cpu_supports("sse4.2")) return sets;
  sets.push_back(InstructionSet::sse4);
  if (!(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2"))) {
    return sets;
  }
  sets.push_back(InstructionSet::avx2);
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw")) {
    sets.push_back(InstructionSet::avx512);
  }
#endif
  return sets;
}

std::vector<InstructionSet> within_limit(std::vector<InstructionSet> sets) {
  const char* limit = std::getenv("TALWEG_INSTRUCTION_SET");
  if (limit == nullptr || *limit == '\0') return sets;
  const auto* name = std::ranges::find(kNames, limit);
  if (name == kNames.end())
    throw InputError("TALWEG_INSTRUCTION_SET is '" + std::string(limit) +
                     "', but it must be baseline, SSE4, AVX2 or AVX-512");
  sets.resize(std::min<std::size_t>(sets.size(), name - kNames.begin() + 1));
  return sets;
}

}  // namespace

const std::vector<InstructionSet>& supported_instruction_sets() {
  static const std::vector<InstructionSet> sets = within_limit(detect());
  return sets;
}

std::string_view name_of(InstructionSet set) { return kNames.at(static_cast<std::size_t>(set)); }

}  // namespace talweg::cpu
