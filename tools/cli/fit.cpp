#include "core/base/stopwatch.hpp"
#include "core/output/report/reports.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/process.hpp"

namespace talweg::cli {
namespace {

struct FitCommand {
  ProblemOptions problem;
  OutputOptions output;
  std::string model;
};

int run_fit(FitCommand& options) {
  ProblemOptions& problem = options.problem;
  validate(problem.fit);
  options.output.check(problem.files, {options.model, problem.fit.plain.checkpoint});
  const Stopwatch clock;
  const Design design = make_design(problem.read(), problem.terms);
  const double read_seconds = clock.seconds();
  Console console(options.output.quiet);
  for (const std::string& notice : design.notices) console.notice(notice);

  problem.fit.standard_errors = problem.fit.method == Method::automatic;
  problem.fit.history = options.output.draws();
  console.attach(problem.fit);
  Fit result = fit(design, problem.fit);
  result.read_seconds = read_seconds;
  console.clear();
  options.output.print(result);
  const int code = conclude(result, options.model);
  if (options.output.draws()) save_page(report::fit_page(result, design), options.output);
  return code;
}

}  // namespace

int conclude(const Fit& fit, const std::string& model_path) {
  if (!leads()) return exit_code(fit.status);
  for (const std::string& warning : fit.warnings) print_warning(warning);
  if (!usable(fit.status) && fit.status != Status::interrupted) print_error(fit.message);
  if (usable(fit.status) && !model_path.empty()) save_model(fit, model_path);
  return exit_code(fit.status);
}

std::function<int()> declare_fit(Arguments& arguments) {
  const auto options = std::make_shared<FitCommand>();
  options->problem.declare(arguments);
  options->output.declare(arguments, true);
  arguments.text("--model", "FILE", options->model, "Save the model, for predict");
  arguments.text("--checkpoint", "FILE", options->problem.fit.plain.checkpoint,
                 "Save plain steps every 2 s, and resume from there");
  return [options] { return run_fit(*options); };
}

}  // namespace talweg::cli
