#pragma once

#include <atomic>

namespace talweg {

/// Whether work of about this many multiply-adds may use threads. A process's first threads can
/// take milliseconds to start, so they wait until that much work was done.
inline bool may_start_threads(double operations) {
  constexpr double kOperationsBeforeThreads = 2e7;
  static std::atomic<double> done = 0;
  return done >= kOperationsBeforeThreads || (done += operations) >= kOperationsBeforeThreads;
}

}  // namespace talweg
