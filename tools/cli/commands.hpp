#pragma once

#include "talweg/fit.hpp"
#include "tools/cli/arguments.hpp"

namespace talweg::cli {

inline constexpr int kExitNoAnswer = 1;
inline constexpr int kExitBadInput = 2;
inline constexpr int kExitInterrupted = 130;

inline int exit_code(Status status) {
  if (status == Status::interrupted) return kExitInterrupted;
  return usable(status) ? 0 : kExitNoAnswer;
}

std::function<int()> declare_fit(Arguments& arguments);
std::function<int()> declare_compare(Arguments& arguments);
std::function<int()> declare_devices(Arguments& arguments);

}  // namespace talweg::cli
