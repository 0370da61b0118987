#pragma once

#include <string>
#include <vector>

namespace talweg {

struct BackendStatus {
  std::string name;
  bool available = false;
  std::string device;  ///< The hardware, if it is available.
  std::string reason;  ///< Why not, if it is not.
};

/// The CPU, then CUDA on the given card. This starts CUDA if it can.
std::vector<BackendStatus> devices(int cuda_device = 0);

std::string version();

}  // namespace talweg
