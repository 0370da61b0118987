#pragma once

#include <omp.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <numeric>
#include <vector>

#include "talweg/backend/late_threads.hpp"
#include "talweg/matrix_view.hpp"

namespace talweg::cpu {

/// Threads worth waking for `tasks` tasks that hold about `operations` multiply-adds in all.
inline int useful_threads(int available, Index tasks, double operations) {
  constexpr double kOperationsPerThread = 2e5;
  if (!may_start_threads(operations)) return 1;
  return static_cast<int>(
      std::max(1.0, std::min({static_cast<double>(available), static_cast<double>(tasks),
                              operations / kOperationsPerThread})));
}

/// Calls work(task, thread) for each task. `work` must not throw.
template <class Work>
void for_each_task(Index tasks, int threads, Work work) {
  if (threads == 1) {
    for (Index task = 0; task < tasks; ++task) work(task, 0);
    return;
  }
#pragma omp parallel for schedule(dynamic) num_threads(threads)
  for (Index task = 0; task < tasks; ++task) work(task, omp_get_thread_num());
}

/// How many partial sums reduce_in_order keeps under way.
inline int slots_for(int threads) { return threads == 1 ? 1 : threads + (threads + 1) / 2 + 1; }

/// Calls work(task, slot) for each task, and then merge(slot) in task order, so that sums keep
/// their bits at any thread count. A thread that is ahead takes a spare slot and goes on.
template <class Work, class Merge>
void reduce_in_order(Index tasks, int threads, int slots, Work work, Merge merge) {
  if (threads == 1) {
    for (Index task = 0; task < tasks; ++task) {
      work(task, 0);
      merge(0);
    }
    return;
  }
  constexpr int kUnfinished = -1;
  std::vector<int> slot_of(tasks, kUnfinished);
  std::vector<int> free_slots(slots);
  std::iota(free_slots.rbegin(), free_slots.rend(), 0);
  Index started = 0;
  Index merged = 0;
  std::mutex mutex;
  std::condition_variable freed;
#pragma omp parallel num_threads(threads)
  {
    std::unique_lock lock(mutex);
    for (;;) {
      freed.wait(lock, [&] { return started == tasks || !free_slots.empty(); });
      if (started == tasks) break;
      const Index task = started++;
      const int slot = free_slots.back();
      free_slots.pop_back();
      lock.unlock();
      work(task, slot);
      lock.lock();
      slot_of[task] = slot;
      const auto earlier = static_cast<Index>(free_slots.size());
      for (; merged < tasks && slot_of[merged] != kUnfinished; ++merged) {
        merge(slot_of[merged]);
        free_slots.push_back(slot_of[merged]);
      }
      // This thread's own slot goes on top, since its cache holds that one.
      std::reverse(free_slots.begin() + earlier, free_slots.end());
      freed.notify_all();
    }
  }
}

}  // namespace talweg::cpu
