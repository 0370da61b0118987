#pragma once

#include <omp.h>

#include <atomic>
#include <exception>
#include <thread>
#include <vector>

#include "talweg/matrix_view.hpp"

namespace talweg {

/// One for each processor, but no more than a container's quota, unless OMP_NUM_THREADS is set.
int default_threads();

/// Zero means the default.
inline int thread_count(int threads) { return threads > 0 ? threads : default_threads(); }

/// Calls work(k) for each k below `count`, and throws what the lowest k to fail threw. Zero threads
/// means all. Each thread starts far from the others, so that they seldom wait for the same page.
template <class Work>
void for_each_index(Index count, int threads, Work work) {
  std::vector<std::exception_ptr> failures(count);
  std::atomic<Index> failed = count;
  const int team = thread_count(threads);
  const Index share = (count + team - 1) / team;
#pragma omp parallel for schedule(dynamic) num_threads(team) if (count > 1)
  for (Index turn = 0; turn < share * team; ++turn) {
    const Index k = turn % team * share + turn / team;
    if (k >= failed) continue;
    try {
      work(k);
    } catch (...) {
      failures[k] = std::current_exception();
      failed = k;
    }
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

/// The thread that made it. A caller's callback may be tied to that one.
class CallingThread {
 public:
  bool here() const { return std::this_thread::get_id() == id_; }

 private:
  std::thread::id id_ = std::this_thread::get_id();
};

}  // namespace talweg
