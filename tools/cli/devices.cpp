#include "tools/cli/commands.hpp"

namespace talweg::cli {

std::function<int()> declare_devices(Arguments& arguments) {
  const auto device = std::make_shared<int>();
  const auto output = std::make_shared<OutputOptions>();
  arguments.option("--device", "N", "Which CUDA card to try (0)",
                   [device](const std::string& value) { *device = to_int(value); });
  output->declare(arguments, false);
  return [device, output] {
    output->print(devices(*device));
    return 0;
  };
}

}  // namespace talweg::cli
