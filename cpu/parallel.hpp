#pragma once

#include <omp.h>

#include <algorithm>
#include <vector>

#include "talweg/matrix_view.hpp"

namespace talweg::cpu {

/// Threads worth waking for `tasks` tasks that hold about `operations` multiply-adds in all.
inline int useful_threads(int available, Index tasks, double operations) {
  constexpr double kOperationsPerThread = 2e5;
  return static_cast<int>(std::max(
      1.0, std::min({static_cast<double>(available), static_cast<double>(tasks),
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

/// As for_each_task, and then merge(thread) in task order, so that sums keep their bits at any
/// thread count.
template <class Work, class Merge>
void reduce_in_order(Index tasks, int threads, Work work, Merge merge) {
  if (threads == 1) {
    for (Index task = 0; task < tasks; ++task) {
      work(task, 0);
      merge(0);
    }
    return;
  }
#pragma omp parallel for ordered schedule(dynamic) num_threads(threads)
  for (Index task = 0; task < tasks; ++task) {
    const int thread = omp_get_thread_num();
    work(task, thread);
#pragma omp ordered
    merge(thread);
  }
}

}  // namespace talweg::cpu
