#include "core/solve/fit.hpp"

#include <algorithm>
#include <array>

#include "core/objective/loss_facts.hpp"
#include "core/solve/answer.hpp"
#include "core/solve/plain/plain.hpp"

namespace talweg {

std::string_view name_of(Status status) {
  constexpr std::array<std::string_view, 6> kNames{"not_converged", "converged",  "completed",
                                                   "diverged",      "no_optimum", "interrupted"};
  return kNames.at(static_cast<std::size_t>(status));
}

std::string_view name_of(Loss loss) { return facts_of(loss).name; }

std::optional<double> Fit::metric(std::string_view name) const {
  const auto found = std::ranges::find(metrics, name, &Metric::name);
  return found == metrics.end() ? std::nullopt : found->value;
}

Workload workload_of(const Design& design, const FitOptions& options) {
  const MatrixView& columns = design.rows.columns;
  const Index rows = design.row_count() / (design.ranks() != nullptr ? design.ranks()->size() : 1);
  const bool squared = options.loss == Loss::squared;
  Workload work{.stored_bytes = static_cast<double>(
                    rows * (columns.columns * columns.element_bytes() + Index{sizeof(double)})),
                .rows = static_cast<double>(rows),
                .terms = static_cast<double>(design.terms.size()),
                .grams = squared ? 1.0 : 3.0,
                .row_steps = squared ? 0.0 : 8.0,
                .sparse = columns.sparse()};
  if (options.method == Method::plain) {
    ++work.grams;
    const auto steps = static_cast<double>(options.plain.fast_forward ? 0 : plain_steps(options));
    (steps_from_gram(design, options) ? work.gram_steps : work.row_steps) += steps;
  }
  return work;
}

Fit fit_on(Executor& executor, const Design& design, const FitOptions& options) {
  validate(options);
  const Problem problem(design, options, executor);
  Fit fit{options};
  fit.options.on_progress = {};
  fit.options.on_notice = {};
  if (options.method == Method::plain) {
    fit_plain(problem, fit);
  } else {
    Optimum optimum = find_optimum(problem, options.steps);
    describe_optimum(problem, optimum, fit);
  }
  fit.backend = executor.backend().name();
  fit.backend_reason = executor.reason();
  fit.warnings.insert(fit.warnings.end(), executor.warnings().begin(), executor.warnings().end());
  fit.rows = problem.used_rows;
  fit.rows_dropped = design.rows_dropped + design.row_count() - problem.used_rows;
  fit.terms = design.term_names;
  fit.model.column_names = design.column_names;
  fit.model.recipe = design.recipe;
  fit.model.loss = options.loss;
  if (options.loss == Loss::logistic)
    fit.model.labels = design.labels.names.empty() ? Levels{{"0", "1"}, {0, 1}} : design.labels;
  fit.notices = design.notices;
  fit.seconds = problem.clock.seconds();
  return fit;
}

Fit fit(const Design& design, const FitOptions& options) {
  const Stopwatch clock;
  validate(options);
  Executor executor(options, workload_of(design, options));
  Fit result = fit_on(executor, design, options);
  if (options.lambda == 0 && (options.p != 2 || options.l1_ratio != 0))
    result.notices.emplace_back(
        "there is no penalty: --p and --l1-ratio act only with a --lambda above 0");
  result.seconds = clock.seconds();
  return result;
}

}  // namespace talweg
