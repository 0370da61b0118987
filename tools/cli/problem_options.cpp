#include "tools/cli/problem_options.hpp"

#include "core/objective/family.hpp"

#include <sched.h>
#include <cmath>
#include <thread>

#include "core/base/container.hpp"
#include "tools/cli/process.hpp"

namespace talweg::cli {
namespace {

using Text = const std::string&;

void refuse_list(Text value) {
  if (value.find_first_of(",:") != std::string::npos)
    throw InputError("'" + value +
                     "' is not one number, with a decimal point; talweg tune takes lists");
}

/// One number, or for tune, a list of them.
template <class Target>
void declare_number(Arguments& arguments, Text name, Text placeholder, Text help, Target& one,
                    std::vector<double>* list) {
  if (list == nullptr)
    return arguments.option(name, placeholder, help, [&one](Text value) {
      refuse_list(value);
      one = to_number(value);
    });
  arguments.list(name, placeholder + ",...", help,
                 [list](Text value) { list->push_back(to_number(value)); });
}

void add_degrees(std::vector<int>& degrees, Text item) {
  const std::size_t colon = item.find(':');
  const int first = to_int(item.substr(0, colon));
  const int last = colon == std::string::npos ? first : to_int(item.substr(colon + 1));
  if (first < 0 || last < first || last > kMaxDegree)
    throw InputError("'" + item + "' is not a degree up to 100, or a range such as 1:14");
  for (int degree = first; degree <= last; ++degree) degrees.push_back(degree);
}

/// The two sides of TERM=VALUE. A term's name may have an equals sign of its own.
std::pair<std::string, std::string> named_value(Text item, Text example) {
  const std::size_t sign = item.rfind('=');
  if (sign == 0 || sign == std::string::npos)
    throw InputError("'" + item + "' is not a term and its value, such as " + example);
  return {item.substr(0, sign), item.substr(sign + 1)};
}

Bound to_bound(Text item) {
  const auto [term, range] = named_value(item, "age=0:10");
  const std::size_t colon = range.find(':');
  if (colon == std::string::npos)
    throw InputError("'" + range + "' is not a range such as 0:10, 0: or :10");
  const auto end = [](Text text, double open) {
    return text.empty() || text == (open < 0 ? "-inf" : "inf") ? open : to_number(text);
  };
  return {term, end(range.substr(0, colon), -HUGE_VAL), end(range.substr(colon + 1), HUGE_VAL)};
}

double to_bytes(Text text) {
  const std::size_t end = text.find_first_of("kKmMgGtT");
  const std::string unit = end == std::string::npos ? "" : text.substr(end + 1);
  if (!unit.empty() && unit != "B" && unit != "b" && unit != "iB")
    throw InputError("'" + text + "' is not a size such as 256M or 4G");
  return to_number(text.substr(0, end)) *
         (end == std::string::npos
              ? 1
              : std::pow(1024,
                         std::string_view("kmgt").find(static_cast<char>(text[end] | ' ')) + 1));
}

/// Those that this rank may use, but no more than its share of the machine's.
int threads_for(const Ranks& ranks) {
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof allowed, &allowed);
  const double processors =
      std::min<double>(std::thread::hardware_concurrency(), std::ceil(container_processors()));
  return std::clamp(static_cast<int>(processors) / ranks.local_size(), 1,
                    std::max(CPU_COUNT(&allowed), 1));
}

void declare_terms(Arguments& arguments, TableTerms& terms, TuneOptions* lists) {
  arguments.group("Terms and rows");
  arguments.repeated(
      "--target", "NAME", "Fit this column on all the others; again for more", [&](Text name) {
        (terms.target.empty() ? terms.target : terms.more_targets.emplace_back()) = name;
      });
  if (lists != nullptr) {
    arguments.list("--degree", "N,A:B", "With --target: all products up to these degrees (1)",
                   [lists](Text item) { add_degrees(lists->degrees, item); });
  } else {
    arguments.option("--degree", "N", "With --target: all products up to this degree (1)",
                     [&](Text value) {
                       refuse_list(value);
                       terms.degree = to_int(value);
                     });
  }
  arguments.text("--formula", "F", terms.formula, "Such as 'y ~ poly(x, 3) + log(a) - 1'");
  arguments.list("--ignore", "A,B", "Leave these columns out",
                 [&](Text name) { terms.ignore.push_back(name); });
  arguments.list("--by", "A,B", "One fit for each group of these columns' values",
                 [&](Text name) { terms.by.push_back(name); });
  arguments.text("--weights", "NAME", terms.weights, "Each row's precision: 1 / its variance");
  arguments.text("--counts", "NAME", terms.counts, "How many copies each row stands for");
  arguments.text("--event", "LABEL", terms.event, "Which of a logistic target's two labels is 1");
  arguments.option("--drop-outliers", "Z", "Drop rows over Z deviations from a predictor's mean",
                   [&](Text value) { terms.drop_outliers = to_number(value); });
}

void declare_objective(Arguments& arguments, FitOptions& fit, TuneOptions* lists) {
  arguments.group("Objective");
  std::vector<std::pair<std::string, Loss>> losses;
  losses.reserve(families().size());
  for (const Family& family : families()) losses.emplace_back(family.name, family.loss);
  arguments.choice("--loss", fit.loss, losses, "(squared)");
  for (const ShapeOption& shape : shape_options()) {
    arguments.option(std::string("--") + shape.name, "X", shape.help,
                     [&](Text value) { fit.*shape.value = to_number(value); });
  }
  arguments.option("--huber-delta", "D", "Where Huber's loss turns linear (from the residuals)",
                   [&](Text value) { fit.huber_delta = to_number(value); });
  declare_number(
      arguments, "--lambda", "L",
      lists != nullptr ? "The penalty's strengths (a path of 100)" : "The penalty's strength (0)",
      fit.lambda, lists != nullptr ? &lists->lambdas : nullptr);
  declare_number(arguments, "--p", "P", "Its power, from 1 for lasso to 2 for ridge (2)", fit.p,
                 lists != nullptr ? &lists->ps : nullptr);
  declare_number(arguments, "--l1-ratio", "A", "The share of it that is a lasso (0)", fit.l1_ratio,
                 lists != nullptr ? &lists->l1_ratios : nullptr);
  arguments.list("--penalty-factor", "TERM=F,...",
                 "Multiply it by F for a term or variable; 0 spares it (1)", [&](Text item) {
                   const auto [term, factor] = named_value(item, "age=0");
                   fit.penalty_factors.push_back({term, to_number(factor)});
                 });
  arguments.list("--bounds", "TERM=LO:HI,...", "Limits on coefficients; either end may be empty",
                 [&](Text item) { fit.bounds.push_back(to_bound(item)); });
  arguments.flag("--nonnegative", fit.nonnegative, true,
                 "Keep each coefficient but the intercept at 0 or more");
  arguments.flag("--no-standardize", fit.standardize, false,
                 "Penalise coefficients in the data's own units");
  arguments.choice("--reduction", fit.reduction,
                   {{"mean", Reduction::mean}, {"sum", Reduction::sum}},
                   "Average or add the rows' losses (mean)");
}

void declare_uncertainty(Arguments& arguments, FitOptions& fit, TableTerms& terms) {
  arguments.group("Standard errors");
  arguments.choice("--errors", fit.errors,
                   {{"classical", Errors::classical}, {"hc1", Errors::hc1}, {"hc3", Errors::hc3}},
                   "HC1 and HC3 allow for unequal variances (classical)");
  arguments.list("--cluster", "A[,B]", "Allow for rows that are alike within these columns' groups",
                 [&](Text name) { terms.cluster.push_back(name); });
  arguments.option("--bootstrap", "N", "Take them from this many resamples, by --seed",
                   [&](Text value) { fit.bootstrap = to_count(value); });
}

void declare_method(Arguments& arguments, FitOptions& fit, TuneOptions* lists) {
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
  declare_number(arguments, "--step", "S", "The step size (1/L, from the largest curvature)",
                 plain.step, lists != nullptr ? &lists->step_sizes : nullptr);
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
  arguments.option("--stop-change", "C", "Stop when a step changes RMSE, or J, by at most C",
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

void ProblemOptions::declare(Arguments& arguments, TuneOptions* lists) {
  arguments.positional("DATA", files,
                       "Tables with a row for each observation, or - for standard input");
  declare_terms(arguments, terms, lists);
  file.declare(arguments);
  declare_objective(arguments, fit, lists);
  declare_uncertainty(arguments, fit, terms);
  declare_method(arguments, fit, lists);
  declare_machine(arguments, fit);
  arguments.option("--memory", "SIZE",
                   "Stream what exceeds this, such as 4G (half of what is free)",
                   [&](Text value) { file.read.memory = to_bytes(value); });
  arguments.flag("--mpi", mpi, true, "Share the rows among the ranks that mpirun started");
}

Table ProblemOptions::read() {
  // Before the files, since a target without its option passes for one.
  if (terms.target.empty() && terms.formula.empty())
    throw InputError("give either --target NAME or --formula F");
  if (mpi) {
    const auto& ranks = file.read.ranks = process().ranks = join_mpi();
    fit.local_rank = ranks->local_rank();
    if (fit.threads == 0) fit.threads = threads_for(*ranks);
  }
  terms.loss = fit.loss;
  file.read.threads = fit.threads;
  file.read.select = [&](const std::vector<std::string>& names) {
    return columns_used(terms, names);
  };
  return read_table(files, file.read);
}

}  // namespace talweg::cli
