#include "core/base/atomic_file.hpp"
#include "core/base/stopwatch.hpp"
#include "core/output/fit_tables.hpp"
#include "core/output/report/reports.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/process.hpp"

namespace talweg::cli {
namespace {

struct FitCommand {
  ProblemOptions problem;
  OutputOptions output;
  std::string model;
  std::string coefficients;
  bool trace = false;
};

int run_fit(FitCommand& options) {
  ProblemOptions& problem = options.problem;
  validate(problem.fit);
  require_drawable(options.output, problem.terms);
  options.output.check(problem.files,
                       {options.model, options.coefficients, problem.fit.plain.checkpoint});
  const Stopwatch clock;
  Table table = problem.read();
  const Design design = make_design(table, problem.terms);
  if (!options.output.draws()) table = {};  // The design may have a copy of its own.
  const double read_seconds = clock.seconds();
  Console console(options.output.quiet);
  for (const std::string& notice : design.notices) console.notice(notice);

  problem.fit.standard_errors = problem.fit.method == Method::automatic;
  problem.fit.history =
      options.trace || (options.output.draws() && problem.fit.method == Method::plain);
  console.attach(problem.fit,
                 has_many_fits(problem.terms) || problem.fit.bootstrap > 0 ? "fit" : "step");
  Fit result = fit(design, problem.fit);
  result.read_seconds = read_seconds;
  console.clear();
  if (options.trace && !options.output.json && leads())
    print_output(aligned(trace_table(result)) + "\n");
  options.output.print(result);
  const int code = conclude(result, options.model, options.coefficients);
  if (options.output.draws()) save_page(report::fit_page(result, design, table), options.output);
  return code;
}

}  // namespace

void require_drawable(const OutputOptions& output, const TableTerms& terms) {
  if (output.draws() && has_many_fits(terms))
    throw InputError(
        "--report and --plots show one fit; for groups or several targets, give --coefficients "
        "FILE");
}

int conclude(const Fit& fit, const std::string& model_path, const std::string& coefficients_path) {
  if (!leads()) return exit_code(fit.status);
  for (const std::string& warning : fit.warnings) print_warning(warning);
  if (!usable(fit.status) && fit.status != Status::interrupted) print_error(fit.message);
  if (usable(fit.status) && !model_path.empty()) save_model(fit, model_path);
  if (usable(fit.status) && !coefficients_path.empty())
    write_file(coefficients_path, coefficients_csv(fit));
  return exit_code(fit.status);
}

std::function<int()> declare_fit(Arguments& arguments) {
  const auto options = std::make_shared<FitCommand>();
  options->problem.declare(arguments);
  options->output.declare(arguments, true);
  arguments.flag("--trace", options->trace, true, "Also print the progress of the steps");
  arguments.text("--model", "FILE", options->model, "Save the model, for predict");
  arguments.text("--coefficients", "FILE", options->coefficients,
                 "Write them, with their errors, as CSV");
  arguments.text("--checkpoint", "FILE", options->problem.fit.plain.checkpoint,
                 "Save plain steps every 2 s, and resume from there");
  return [options] { return run_fit(*options); };
}

}  // namespace talweg::cli
