#pragma once

#include <string>
#include <vector>

namespace talweg {

struct MeasuredRate {
  std::string name;
  double measured = 0;
  double estimated = 0;  ///< From the hardware's specification.
};

struct BackendStatus {
  std::string name;
  bool available = false;
  std::string device;  ///< The hardware, if it is available.
  std::string reason;  ///< Why not, if it is not.
  std::vector<MeasuredRate> rates;
};

/// The CPU, then CUDA on the given card. This starts CUDA if it can.
std::vector<BackendStatus> devices(int cuda_device = 0);

/// As `devices`, but times each for a few seconds. It saves the rates in the user's cache folder,
/// and the automatic choice of a backend goes by them from then on.
std::vector<BackendStatus> measure_devices(int cuda_device = 0, int threads = 0);

std::string version();

}  // namespace talweg
