#include "core/base/memory.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "core/base/container.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

/// Any machine or container has room for this much.
constexpr double kSmall = 16e6;

double installed_memory() {
  static const double installed =
      std::min(container_memory().limit, static_cast<double>(sysconf(_SC_PHYS_PAGES)) *
                                             static_cast<double>(sysconf(_SC_PAGE_SIZE)));
  return installed;
}

}  // namespace

void require_memory(double bytes, std::string_view what) {
  if (bytes <= kSmall || bytes <= installed_memory()) return;
  throw InputError(fmt::format("{} would need {:.3g} GB of memory, and this machine has {:.3g} GB",
                               what, bytes / 1e9, installed_memory() / 1e9));
}

void require_gram_memory(std::int64_t terms) {
  if (terms > 1000)
    require_memory(16.0 * static_cast<double>(terms * terms),
                   fmt::format("the Gram matrix of {} terms", terms));
}

double memory_budget(std::optional<double> asked, double wanted) {
  if (asked) return *asked;
  if (wanted <= kSmall / 4) return kSmall;
  return std::max(std::min(installed_memory(), container_memory().available) / 2, kSmall);
}

}  // namespace talweg
