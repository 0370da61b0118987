#include "core/memory.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "talweg/error.hpp"

namespace talweg {

void require_memory(double bytes, std::string_view what) {
  static const double installed =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGE_SIZE));
  if (bytes <= installed) return;
  throw InputError(fmt::format("{} would need {:.3g} GB of memory, and this machine has {:.3g} GB",
                               what, bytes / 1e9, installed / 1e9));
}

}  // namespace talweg
