#include "tools/cli/commands.hpp"

namespace talweg::cli {

std::function<int()> declare_devices(Arguments& arguments) {
  const auto device = std::make_shared<int>();
  const auto measure = std::make_shared<bool>();
  const auto output = std::make_shared<OutputOptions>();
  arguments.option("--device", "N", "Which CUDA card to try (0)",
                   [device](const std::string& value) { *device = to_int(value); });
  arguments.flag("--measure", *measure, true,
                 "Time each for a few seconds, and let --backend auto go by that");
  output->declare(arguments, false);
  return [device, measure, output] {
    output->print(*measure ? measure_devices(*device) : devices(*device));
    return 0;
  };
}

}  // namespace talweg::cli
