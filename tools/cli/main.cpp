#include <fmt/format.h>

#include <cstdio>
#include <new>

#include "tools/cli/commands.hpp"
#include "tools/cli/console.hpp"

int main(int argc, char** argv) {
  using namespace talweg::cli;
  try {
    const int code = dispatch({{"fit", "Fit a model to a table.",
                                "talweg fit curve.csv --target y --degree 14", declare_fit},
                               {"compare", "Check GPU against CPU against closed form.",
                                "talweg compare curve.csv --target y --degree 14", declare_compare},
                               {"devices", "List the backends, and why any is unavailable.",
                                "talweg devices --json", declare_devices}},
                              argc, argv);
    if (std::fflush(stdout) != 0) throw fmt::system_error(errno, "the output could not be written");
    return code;
  } catch (const std::bad_alloc&) {
    print_error("out of memory");
  } catch (const std::exception& error) {
    print_error(error.what());
  }
  return kExitBadInput;
}
