#pragma once

#include <functional>
#include <span>

#include "talweg/backend/run.hpp"

namespace talweg {

/// If it is set, it is called with the run at each milestone.
using RunWatcher = std::function<void(const Run&)>;

/// Step counts that lie about evenly on a logarithmic axis.
inline Index next_milestone(Index steps) { return steps + steps / 6 + 1; }

/// Calls advance(count) until each run has stopped or taken `total_steps`. They must have taken
/// equally many steps, unless they have stopped. Between bursts it calls proceed(steps taken), and
/// returns false at once if that does.
bool advance_in_bursts(const std::function<void(Index)>& advance, std::span<const Run> runs,
                       Index total_steps, const std::function<bool(Index)>& proceed);

}  // namespace talweg
