#include "core/base/threads.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "core/base/container.hpp"

namespace talweg {

// More threads than the quota would use it up early in each period, and then all would wait.
int default_threads() {
  static const double quota =
      std::getenv("OMP_NUM_THREADS") != nullptr ? HUGE_VAL : std::ceil(container_processors());
  return static_cast<int>(std::min<double>(omp_get_max_threads(), quota));
}

}  // namespace talweg
