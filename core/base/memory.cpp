#include "core/base/memory.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cmath>
#include <filesystem>
#include <fstream>

#include "talweg/error.hpp"

namespace talweg {
namespace {

/// Any machine or container has room for this much.
constexpr double kSmall = 16e6;

/// The number after `key` in a file of the kernel's. With no key, its first word.
std::optional<double> number_in(const std::filesystem::path& path, std::string_view key = "") {
  std::ifstream file(path);
  for (std::string word; !key.empty() && file >> word && word != key;) {
  }
  double number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

/// The tightest of the limits on this process's control group and those above it.
double container_limit() {
  std::ifstream groups("/proc/self/cgroup");
  double least = HUGE_VAL;
  for (std::string line; std::getline(groups, line);) {
    const bool unified = line.starts_with("0::");
    if (!unified && line.find(":memory:") == std::string::npos) continue;
    const std::filesystem::path root = unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory";
    for (auto group = std::filesystem::path(line.substr(line.rfind(':') + 1)).relative_path();;
         group = group.parent_path()) {
      least = std::min(least,
                       number_in(root / group / (unified ? "memory.max" : "memory.limit_in_bytes"))
                           .value_or(HUGE_VAL));
      if (group.empty()) break;
    }
  }
  return least;
}

double installed_memory() {
  static const double installed =
      std::min(container_limit(), static_cast<double>(sysconf(_SC_PHYS_PAGES)) *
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
  return std::min(installed_memory(),
                  1024 * number_in("/proc/meminfo", "MemAvailable:").value_or(HUGE_VAL)) /
         2;
}

}  // namespace talweg
