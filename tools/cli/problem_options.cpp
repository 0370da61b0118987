#include "tools/cli/problem_options.hpp"

namespace talweg::cli {
namespace {

using Text = const std::string&;

void declare_terms(Arguments& arguments, TableTerms& terms) {
  arguments.group("Terms and rows");
  arguments.text("--target", "NAME", terms.target, "Fit this column on all the others");
  arguments.option("--degree", "N", "With --target: all products up to this degree (1)",
                   [&](Text value) { terms.degree = to_int(value); });
  arguments.text("--formula", "F", terms.formula, "Such as 'y ~ poly(x, 3) + log(a) - 1'");
  arguments.list("--ignore", "A,B", "Leave these columns out",
                 [&](Text name) { terms.ignore.push_back(name); });
  arguments.text("--weights", "NAME", terms.weights, "The column of row weights");
  arguments.option("--drop-outliers", "Z", "Drop rows over Z deviations from a predictor's mean",
                   [&](Text value) { terms.drop_outliers = to_number(value); });
}

void declare_objective(Arguments& arguments, FitOptions& fit) {
  arguments.group("Objective");
  arguments.option("--lambda", "L", "The penalty's strength (0)",
                   [&](Text value) { fit.lambda = to_number(value); });
  arguments.flag("--no-standardize", fit.standardize, false,
                 "Penalise coefficients in the data's own units");
  arguments.choice("--reduction", fit.reduction,
                   {{"mean", Reduction::mean}, {"sum", Reduction::sum}},
                   "Average or add the rows' losses (mean)");
}

void declare_method(Arguments& arguments, FitOptions& fit) {
  arguments.group("Method");
  arguments.choice("--method", fit.method, {{"auto", Method::automatic}, {"plain", Method::plain}},
                   "Go to the optimum, or take textbook steps (auto)");
  arguments.option("--tol", "T", "The gap to accept, relative to the objective (1e-12)",
                   [&](Text value) { fit.tol = to_number(value); });
  arguments.option("--steps", "N", "Plain's count (10000), such as 1e10; a cap for auto",
                   [&](Text value) { fit.steps = to_count(value); });
  arguments.option("--seed", "N", "For whatever is random (0)",
                   [&](Text value) { fit.seed = static_cast<std::uint64_t>(to_count(value)); });

  PlainOptions& plain = fit.plain;
  arguments.group("With --method plain");
  arguments.option("--step", "S", "The step size (1/L, from the largest curvature)",
                   [&](Text value) { plain.step = to_number(value); });
  arguments.list("--start", "V", "One number for all weights, a list, or random (0)",
                 [&](Text value) {
                   if (value == "random") {
                     plain.random_start = true;
                   } else {
                     plain.start.push_back(to_number(value));
                   }
                 });
  arguments.choice("--gradient", plain.gradient,
                   {{"auto", GradientSource::automatic},
                    {"rows", GradientSource::rows},
                    {"gram", GradientSource::gram}},
                   "What each step reads (auto)");
  arguments.flag("--fast-forward", plain.fast_forward, true,
                 "Compute where the steps end without taking them");
  arguments.option("--stop-gradient", "G", "Stop when the gradient's norm is at most G",
                   [&](Text value) { plain.stop_gradient = to_number(value); });
  arguments.option("--stop-change", "C", "Stop when a step changes the RMSE by at most C",
                   [&](Text value) { plain.stop_change = to_number(value); });
}

void declare_machine(Arguments& arguments, FitOptions& fit) {
  arguments.group("Machine");
  arguments.choice("--backend", fit.backend,
                   {{"auto", BackendChoice::automatic},
                    {"cpu", BackendChoice::cpu},
                    {"cuda", BackendChoice::cuda}},
                   "Where to work (auto: the sooner done)");
  arguments.option("--device", "N", "Which CUDA card (0)",
                   [&](Text value) { fit.device = to_int(value); });
  arguments.option("--threads", "N", "CPU threads (one for each processor)",
                   [&](Text value) { fit.threads = to_int(value); });
}

}  // namespace

void ProblemOptions::declare(Arguments& arguments) {
  arguments.positional("DATA", files, "A table with a row for each observation");
  declare_terms(arguments, terms);
  declare_objective(arguments, fit);
  declare_method(arguments, fit);
  declare_machine(arguments, fit);
  arguments.group("Output");
  arguments.flag("--json", json, true, "Print one JSON object");
  arguments.flag("--quiet", quiet, true, "Print no notices or progress");
}

Design ProblemOptions::load(Console& console) const {
  validate(fit);
  ReadOptions options = read;
  options.select = [&](const std::vector<std::string>& names) {
    return columns_used(terms, names);
  };
  Design design = make_design(read_table(files, options), terms);
  for (const std::string& notice : design.notices) console.notice(notice);
  return design;
}

}  // namespace talweg::cli
