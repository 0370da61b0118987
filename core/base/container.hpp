#pragma once

#include <filesystem>

// What this process's control groups, and those above them, allow it. Each is infinite where they
// set no limit. `root` holds proc and sys.
namespace talweg {

/// The quota of CPU time, in processors. It need not be whole.
double container_processors(const std::filesystem::path& root = "/");

struct ContainerMemory {
  double limit;
  /// What the machine and the container could both give now. Cached files give way, so they count.
  double available;
};

ContainerMemory container_memory(const std::filesystem::path& root = "/");

}  // namespace talweg
