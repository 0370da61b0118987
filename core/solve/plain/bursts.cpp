#include "core/solve/plain/bursts.hpp"

#include <algorithm>

#include "core/base/stopwatch.hpp"

namespace talweg {

bool advance_in_bursts(const std::function<void(Index)>& advance, std::span<const Run> runs,
                       Index total_steps, const std::function<bool(Index)>& proceed) {
  // Short enough for Ctrl-C to answer, and for a display's watchdog to leave a kernel alone.
  constexpr double kBurstSeconds = 0.05;
  constexpr double kMaxGrowth = 16;
  const auto running = [&](const Run& run) {
    return run.progress.state == RunState::running && run.progress.steps < total_steps;
  };
  double burst = 1;
  auto leader = std::ranges::find_if(runs, running);
  while (leader != runs.end()) {
    const Stopwatch clock;
    advance(std::min(static_cast<Index>(burst), total_steps - leader->progress.steps));
    burst = std::max(1.0, burst * std::min(kMaxGrowth, kBurstSeconds / clock.seconds()));
    leader = std::ranges::find_if(runs, running);
    if (leader != runs.end() && !proceed(leader->progress.steps)) return false;
  }
  return true;
}

}  // namespace talweg
