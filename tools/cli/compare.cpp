#include "tools/cli/commands.hpp"

namespace talweg::cli {
namespace {

struct CompareCommand {
  ProblemOptions problem;
  CompareOptions compare;
  OutputOptions output;
  std::string against;
  std::optional<TuneOptions> tune;
};

/// The model says what to fit. Only where to fit it is left to the command.
void adopt(const Fit& model, ProblemOptions& problem) {
  if (const std::optional<TableTerms> terms = terms_of(model.model)) problem.terms = *terms;
  for (const std::string& spelling : missing_of(model.model))
    problem.file.read.missing.push_back(spelling);
  for (const std::string& spelling : not_missing_of(model.model))
    problem.file.read.not_missing.push_back(spelling);
  FitOptions options = model.options;
  options.backend = problem.fit.backend;
  options.device = problem.fit.device;
  options.threads = problem.fit.threads;
  problem.fit = options;
}

int run_compare(CompareCommand& options) {
  ProblemOptions& problem = options.problem;
  if (problem.mpi) throw InputError("compare runs in one process; leave out --mpi");
  Console console(options.output.quiet);
  Fit model;
  if (!options.against.empty()) {
    model = load_model(options.against);
    adopt(model, problem);
    options.compare.against = &model;
    console.notice("the terms and the options of the fit are those of " + options.against);
  }
  validate(problem.fit);
  if (options.tune && !options.against.empty())
    throw InputError("give --folds or --against, not both");
  const Table table = problem.read();
  const Design design = make_design(table, problem.terms);
  for (const std::string& notice : design.notices) console.notice(notice);
  console.attach(problem.fit);
  const Comparison comparison =
      options.tune ? compare(table, problem.terms, problem.fit, *options.tune, options.compare)
                   : compare(design, problem.fit, options.compare);
  console.clear();
  for (const std::string& warning : comparison.warnings) print_warning(warning);
  options.output.print(comparison);
  if (comparison.interrupted) return kExitInterrupted;
  return comparison.agree ? 0 : kExitNoAnswer;
}

}  // namespace

std::function<int()> declare_compare(Arguments& arguments) {
  const auto options = std::make_shared<CompareCommand>();
  options->problem.declare(arguments);
  arguments.group("Comparison");
  arguments.choice("--require", options->compare.require_cuda, {{"cuda", true}},
                   "Fail if CUDA cannot be checked");
  arguments.text("--against", "MODEL", options->against,
                 "Refit as this model was fitted, and compare with it");
  arguments.option(
      "--folds", "K|loo", "Check tune's held-out errors along its default path",
      [options](const std::string& value) { set_folds(value, options->tune.emplace()); });
  options->output.declare(arguments, false);
  return [options] { return run_compare(*options); };
}

}  // namespace talweg::cli
