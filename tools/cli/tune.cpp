#include "core/base/stopwatch.hpp"
#include "core/output/report/reports.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/process.hpp"

namespace talweg::cli {
namespace {

struct TuneCommand {
  ProblemOptions problem;
  TuneOptions tune;
  OutputOptions output;
  std::string model;
  std::string coefficients;
  bool folds_given = false;
};

int run_tune(TuneCommand& options) {
  ProblemOptions& problem = options.problem;
  validate(problem.fit, options.tune);
  if (options.folds_given && (options.tune.holdout || !problem.terms.fold_column.empty()))
    throw InputError("give only one of --folds, --fold-column and --holdout");
  require_drawable(options.output, problem.terms);
  options.output.check(problem.files, {options.model, options.coefficients});
  const Stopwatch clock;
  const Table table = problem.read();
  const double read_seconds = clock.seconds();

  Console console(options.output.quiet);
  problem.fit.standard_errors = problem.fit.method == Method::automatic;
  console.attach(problem.fit, "fit");
  Tuning result = tune(table, problem.terms, problem.fit, options.tune);
  result.fit.read_seconds = read_seconds;
  console.clear();
  for (const std::string& notice : result.fit.notices) console.notice(notice);
  options.output.print(result);
  const int code = conclude(result.fit, options.model, options.coefficients);
  if (options.output.draws())
    save_page(report::tune_page(result, table, problem.terms), options.output);
  return code;
}

}  // namespace

void set_folds(const std::string& value, TuneOptions& options) {
  options.leave_one_out = value == "loo";
  if (!options.leave_one_out) options.folds = to_int(value);
}

std::function<int()> declare_tune(Arguments& arguments) {
  const auto options = std::make_shared<TuneCommand>();
  options->problem.declare(arguments, &options->tune);
  arguments.group("Cross-validation");
  arguments.option("--folds", "K|loo",
                   "How many, dealt at random by --seed (5); loo leaves out each row",
                   [options](const std::string& value) {
                     set_folds(value, options->tune);
                     options->folds_given = true;
                   });
  arguments.text("--fold-column", "NAME", options->problem.terms.fold_column,
                 "Each value in this column is a fold");
  arguments.option(
      "--holdout", "SHARE", "Hold out this share of the rows once",
      [options](const std::string& value) { options->tune.holdout = to_number(value); });
  arguments.choice("--rule", options->tune.rule,
                   {{"min", Rule::least_error}, {"1se", Rule::one_standard_error}},
                   "The least error, or the simplest within its error (min)");
  options->output.declare(arguments, true);
  arguments.text("--model", "FILE", options->model, "Save the winner, refitted on all rows");
  arguments.text("--coefficients", "FILE", options->coefficients,
                 "Write its coefficients, with their errors, as CSV");
  return [options] { return run_tune(*options); };
}

}  // namespace talweg::cli
