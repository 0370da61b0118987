#include "core/stopwatch.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/json_output.hpp"
#include "tools/cli/problem_options.hpp"
#include "tools/cli/summary.hpp"

namespace talweg::cli {
namespace {

int run_fit(ProblemOptions& options) {
  Console console(options.quiet);
  const Stopwatch clock;
  const Design design = options.load(console);
  const double read_seconds = clock.seconds();
  options.fit.standard_errors = options.fit.method == Method::automatic;
  console.attach(options.fit);
  const Fit result = fit(design, options.fit);
  console.clear();
  if (options.json) {
    print_json(result, design, read_seconds, clock.seconds() - read_seconds);
  } else {
    print_summary(result);
  }
  print_complaints(result);
  return exit_code(result.status);
}

}  // namespace

std::function<int()> declare_fit(Arguments& arguments) {
  const auto options = std::make_shared<ProblemOptions>();
  options->declare(arguments);
  return [options] { return run_fit(*options); };
}

}  // namespace talweg::cli
