#include <fmt/format.h>

#include "tools/cli/commands.hpp"
#include "tools/cli/json_output.hpp"
#include "tools/cli/problem_options.hpp"
#include "tools/cli/text_table.hpp"

namespace talweg::cli {
namespace {

struct Options {
  ProblemOptions problem;
  CompareOptions compare;
};

void print_runs(const Comparison& comparison) {
  std::vector<std::vector<std::string>> rows{{"run", "on", "status", "objective", "time"}};
  for (const Contender& run : comparison.contenders) {
    rows.push_back({run.name, run.device, std::string(name_of(run.status)),
                    format_number(run.objective, 15), format_duration(run.seconds)});
    if (!run.distance) continue;
    rows.front().resize(6, "from optimum");
    rows.back().push_back(fmt::format("{:.4g}%", 100 * *run.distance));
  }
  print_table(rows, "<<<>>>");
}

void print_comparison(const Comparison& comparison) {
  print_runs(comparison);
  for (const Pair& pair : comparison.pairs) {
    fmt::print("\n{} against {}\n", pair.a, pair.b);
    std::vector<std::vector<std::string>> rows{
        {"", "difference", "tolerance", "", "tolerance from"}};
    for (const Check& check : pair.checks) {
      rows.push_back({check.quantity, fmt::format("{:.1e}", check.difference),
                      fmt::format("{:.1e}", check.tolerance), check.passed() ? "ok" : "FAILS",
                      check.source});
    }
    print_table(rows, "<>><<", "  ");
  }
  fmt::print("\n");
  for (const NotChecked& item : comparison.not_checked)
    fmt::print("{} was not checked: {}\n", item.name, item.reason);
  if (comparison.agree) {
    fmt::print("All that was checked agrees.\n");
  } else if (comparison.interrupted || comparison.pairs.empty()) {
    fmt::print("Nothing was confirmed: {}.\n",
               comparison.interrupted ? "interrupted" : "a run gave no answer");
  } else {
    fmt::print("The answers DISAGREE.\n");
  }
}

int run_compare(Options& options) {
  Console console(options.problem.quiet);
  const Design design = options.problem.load(console);
  console.attach(options.problem.fit);
  const Comparison comparison = compare(design, options.problem.fit, options.compare);
  console.clear();
  for (const std::string& warning : comparison.warnings)
    fmt::print(stderr, "warning: {}\n", printable(warning));
  if (options.problem.json) {
    print_json(comparison);
  } else {
    print_comparison(comparison);
  }
  if (comparison.interrupted) return kExitInterrupted;
  return comparison.agree ? 0 : kExitNoAnswer;
}

}  // namespace

std::function<int()> declare_compare(Arguments& arguments) {
  const auto options = std::make_shared<Options>();
  options->problem.declare(arguments);
  arguments.group("Comparison");
  arguments.choice("--require", options->compare.require_cuda, {{"cuda", true}},
                   "Fail if CUDA cannot be checked");
  return [options] { return run_compare(*options); };
}

}  // namespace talweg::cli
