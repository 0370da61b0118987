#include "tools/cli/commands.hpp"
#include "tools/cli/json_output.hpp"
#include "tools/cli/text_table.hpp"

namespace talweg::cli {
namespace {

struct Options {
  int device = 0;
  bool json = false;
};

int run_devices(const Options& options) {
  const std::vector<BackendStatus> backends = devices(options.device);
  if (options.json) {
    print_json(backends);
    return 0;
  }
  std::vector<std::vector<std::string>> rows;
  rows.reserve(backends.size());
  for (const BackendStatus& backend : backends) {
    rows.push_back({backend.name, backend.available ? "available" : "unavailable",
                    backend.available ? backend.device : backend.reason});
  }
  print_table(rows, "<<<");
  return 0;
}

}  // namespace

std::function<int()> declare_devices(Arguments& arguments) {
  const auto options = std::make_shared<Options>();
  arguments.option("--device", "N", "Which CUDA card to try (0)",
                   [options](const std::string& value) { options->device = to_int(value); });
  arguments.flag("--json", options->json, true, "Print one JSON object");
  return [options] { return run_devices(*options); };
}

}  // namespace talweg::cli
