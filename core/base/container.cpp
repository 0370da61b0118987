#include "core/base/container.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <optional>
#include <vector>

namespace talweg {
namespace {

using std::filesystem::path;

/// The number after `key` in a file of the kernel's. With no key, its first word.
std::optional<double> number_in(const path& name, std::string_view key = "") {
  std::ifstream file(name);
  for (std::string word; !key.empty() && file >> word && word != key;) {
  }
  double number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

/// The folders of this process's group and of those above it, in the hierarchy of version 1 that
/// has this controller, or with none, in that of version 2.
std::vector<path> group_folders(const path& root, const std::string& controller) {
  std::vector<path> folders;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string id, controllers, name; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, name);) {
    if (!("," + controllers + ",").contains("," + controller + ",")) continue;
    for (path group = path(name).relative_path();; group = group.parent_path()) {
      folders.push_back(root / "sys/fs/cgroup" / controller / group);
      if (group.empty()) break;
    }
  }
  return folders;
}

}  // namespace

double container_processors(const path& root) {
  double least = HUGE_VAL;
  const auto add = [&](double quota, double period) {
    if (quota > 0 && period > 0) least = std::min(least, quota / period);
  };
  for (const path& folder : group_folders(root, "")) {
    double quota = 0;
    double period = 0;
    std::ifstream(folder / "cpu.max") >> quota >> period;
    add(quota, period);
  }
  for (const path& folder : group_folders(root, "cpu")) {
    add(number_in(folder / "cpu.cfs_quota_us").value_or(0),
        number_in(folder / "cpu.cfs_period_us").value_or(0));
  }
  return least;
}

ContainerMemory container_memory(const path& root) {
  ContainerMemory least{
      HUGE_VAL, 1024 * number_in(root / "proc/meminfo", "MemAvailable:").value_or(HUGE_VAL)};
  const auto add = [&](const std::string& controller, const char* limit_file,
                       const char* usage_file, const std::string& prefix) {
    for (const path& folder : group_folders(root, controller)) {
      const std::optional<double> limit = number_in(folder / limit_file);
      if (!limit) continue;
      double used = number_in(folder / usage_file).value_or(0);
      for (const char* cache : {"active_file", "inactive_file"})
        used -= number_in(folder / "memory.stat", prefix + cache).value_or(0);
      least.limit = std::min(least.limit, *limit);
      least.available = std::min(least.available, *limit - std::clamp(used, 0.0, *limit));
    }
  };
  add("", "memory.max", "memory.current", "");
  add("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_");
  return least;
}

}  // namespace talweg
