#include "core/output/report/reports.hpp"
#include "core/table/names.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/process.hpp"

namespace talweg::cli {
namespace {

using Text = const std::string&;

struct MinimizeCommand {
  std::string expression;
  MinimizeOptions minimize;
  bool trace = false;
  OutputOptions output;
};

int run_minimize(MinimizeCommand& options) {
  options.output.check({}, {});
  Console console(options.output.quiet);
  options.minimize.on_progress = console.progress();
  options.minimize.trace = options.trace || options.output.draws();
  const std::string expression(trimmed(options.expression));
  const Minimum result = minimize(expression, options.minimize);
  console.clear();
  Minimum shown = result;
  if (!options.trace) shown.path.clear();
  if (!options.output.json && exit_code(result.status) == kExitNoAnswer) shown.message.clear();
  options.output.print(shown);
  if (exit_code(result.status) == kExitNoAnswer) print_error(result.message);
  if (options.output.draws()) save_page(report::minimize_page(result, expression), options.output);
  return exit_code(result.status);
}

}  // namespace

std::function<int()> declare_minimize(Arguments& arguments) {
  const auto options = std::make_shared<MinimizeCommand>();
  MinimizeOptions& chosen = options->minimize;
  arguments.positional("EXPRESSION", options->expression, "Such as 'x^4 - 4*x^2'");
  arguments.list("--start", "x=1,y=2", "Each variable's first value", [&](Text item) {
    const std::size_t sign = item.rfind('=');
    if (sign == std::string::npos) throw InputError("'" + item + "' is not of the form x=1");
    chosen.start.emplace_back(trimmed(item.substr(0, sign)),
                              to_number(trimmed(item.substr(sign + 1))));
  });
  arguments.option("--step", "S", "Take textbook steps of this size (find its own)",
                   [&](Text value) { chosen.step = to_number(value); });
  arguments.option("--steps", "N", "With --step, exactly this many; else a cap",
                   [&](Text value) { chosen.steps = to_count(value); });
  arguments.flag("--maximize", chosen.maximize, true, "Go up, not down");
  arguments.flag("--trace", options->trace, true, "Print every point of the path");
  options->output.declare(arguments, true);
  return [options] { return run_minimize(*options); };
}

}  // namespace talweg::cli
